"""Words and numbers, spelled alike on the screen and the command line."""
