"""Bags, data sets and where they come from. `loading.load_dataset` is the way in."""
