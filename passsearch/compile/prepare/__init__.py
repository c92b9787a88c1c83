"""From a unit's bitcode to the form of a kernel that every recipe starts from."""
