"""A kernel's tree of rewrites: its store, what to rewrite next, and what it teaches."""
