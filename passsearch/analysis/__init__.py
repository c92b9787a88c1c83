"""What can be proved of a kernel's IR. Nothing here changes it."""
