"""From a search's leaders to confirmed entries."""
