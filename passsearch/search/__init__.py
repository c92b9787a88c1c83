"""The search for recipes, and the confirmation of winners."""
