"""Questions in free wording about a database: the ones to train on, and the ones people type."""
