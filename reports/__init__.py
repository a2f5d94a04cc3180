"""The published findings, and the scripts that make their pages."""
