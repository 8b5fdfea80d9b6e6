"""Pane 3: where the model looks."""
