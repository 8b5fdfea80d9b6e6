"""How good a model is: losses, scores and the report."""
