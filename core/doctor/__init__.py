"""Saying what is wrong with a run, from its log and from what the observer has measured."""
