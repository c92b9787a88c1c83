"""From a recipe to a checked and timed trial."""
