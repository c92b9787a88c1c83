"""What to try next. A strategy knows a space's choices, and no transform."""
