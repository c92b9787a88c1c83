"""Steps joined together."""
