"""Running the model, off the screen's thread."""
