"""Pane 4: why it says what it says."""
