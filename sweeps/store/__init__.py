"""A study's output folder: its files, their formats, and what they hold."""
