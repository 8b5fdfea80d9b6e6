"""Pane 2: what the model would write next."""
