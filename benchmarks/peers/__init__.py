"""What other tuners gain on the suite."""
