"""A run: its settings, its folder, and the process that trains it."""
