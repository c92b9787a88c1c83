"""When a variant may run, and how it is launched: conditions and launch maps, in Python and in C++."""
