"""The commands that write or read a manifest, with no GPU."""
