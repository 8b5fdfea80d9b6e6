"""What goes on inside a model, and why it answers as it does."""
