"""Folders with one matrix a file, here or in a bucket, whose rows are read on demand."""
