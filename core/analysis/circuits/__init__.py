"""Why this token? What is lost when a part is switched off, or taken from another prompt."""
