"""Files that the library writes: models, caches, and any output that must be whole."""
