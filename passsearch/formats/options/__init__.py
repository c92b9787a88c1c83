"""What a stored step's options may hold: allow-listed passes, and maps of shared memory."""
