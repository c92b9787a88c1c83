"""Predicts how fast a candidate is, from its PTX and a recording, with no GPU."""
