"""The source route: a unit compiled again with other values for its declared parameters."""
