"""Measurements of a model: scores, probes and explanations."""
