"""Bags, data sets and where they come from. `hybrid.loading` is the way in."""
