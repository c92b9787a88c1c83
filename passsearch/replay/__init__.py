"""Runs recorded launches on the GPU."""
