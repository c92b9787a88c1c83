"""Turns a function of linalg operations into a GPU kernel, through the transform dialect."""
