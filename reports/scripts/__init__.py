"""What reports/build.py is made of."""
