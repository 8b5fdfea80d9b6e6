"""All that is particular to SQL, and to the built-in grammar."""
