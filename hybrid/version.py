"""The version, in a module of its own so that the package's modules needn't import the package."""

__version__ = "0.3.0"
