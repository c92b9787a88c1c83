"""What the commands store of their runs."""
