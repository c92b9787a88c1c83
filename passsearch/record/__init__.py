"""Runs the application under the recorder."""
