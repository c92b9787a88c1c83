"""Device code: LLVM IR, PTX, cubins and kernel identity."""
