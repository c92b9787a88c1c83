"""Finds a kernel in its source, and compiles and patches its rewrites."""
