"""The terminal app and the command line."""

__version__ = "1.2.0"
