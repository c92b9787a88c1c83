"""The compiler wrapper: capture and release."""
