"""Compiler command lines and their sub-steps."""
