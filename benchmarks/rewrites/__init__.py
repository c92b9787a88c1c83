"""Stored rewrites: replies that should win, and some with planted faults."""
