"""The terminal app and the command line. `watch(model)` records a training loop of your own."""

from tinysql_observer import watch

__all__ = ["watch"]
__version__ = "2.0.0"
