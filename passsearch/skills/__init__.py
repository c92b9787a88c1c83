"""The skill library: what won before, and which of it to try on another kernel."""
