"""Pure functions from what earlier releases stored to today's formats.

They take no default from today's code, so a default may change without changing what they give.
"""
