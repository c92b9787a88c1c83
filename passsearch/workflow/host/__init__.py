"""What a host has, what it can do, and how it gets the rest."""
