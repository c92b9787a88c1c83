"""What a kernel's floating-point values are, and could become."""
