"""One kernel, launched in the ways that large applications do."""
