"""One token through the model: each stage, its arithmetic, and the guess so far."""
