"""Write the plain GPT yourself, and mend broken ones."""
