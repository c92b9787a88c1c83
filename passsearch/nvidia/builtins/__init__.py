"""Definitions for the builtins that nvcc's bitcode leaves to NVIDIA's back end."""
