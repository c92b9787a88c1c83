"""The bytes that a launch can reach, as formulas in its arguments and geometry."""
