"""Solves for the layouts of shared arrays, after Hexcute (arXiv 2504.16214)."""
