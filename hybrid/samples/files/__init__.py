"""Folders with one matrix a file, here or in a bucket, whose bags are read on demand."""
