"""Ray, embedded or joined by address, and the actors that compile, replay and search on its nodes."""
