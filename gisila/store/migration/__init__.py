"""Takes a namespace from stored format 1 to 2. No other package knows format 1."""
