"""Where trials run: packs in, rows out."""
