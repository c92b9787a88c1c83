"""A thin binding to libLLVM's C API. It runs in short-lived processes, so it frees nothing."""
