"""The commands that run an application or its kernels."""
