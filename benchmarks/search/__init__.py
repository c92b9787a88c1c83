"""How quickly the search finds its wins, and how well it keeps its budget."""
