"""The builds that `auto` runs through the wrapper."""
