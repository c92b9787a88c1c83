"""From a recipe to PTX to a cubin."""
