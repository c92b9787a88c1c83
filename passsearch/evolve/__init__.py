"""Evolves a kernel's source with a language model, over the search's own evaluator."""
