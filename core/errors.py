"""Exceptions that stand for something a person can put right."""


class TinySQLError(Exception):
    """Bad input or a bad file. The message names the cause and, where there is one, the way out."""


class Diverged(TinySQLError):
    """A model's numbers are no longer finite."""
