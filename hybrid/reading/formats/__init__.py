"""One reader a file format. `formats.read_any` picks among them."""
