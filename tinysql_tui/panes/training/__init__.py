"""Pane 1: how the model has learned."""
