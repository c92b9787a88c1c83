"""Control flow: dominators, loops, and what branches imply."""
