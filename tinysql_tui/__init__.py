"""The terminal app and the command line."""

__version__ = "1.3.0"
