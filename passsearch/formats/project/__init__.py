"""passsearch.toml, and the values that people write in it."""
