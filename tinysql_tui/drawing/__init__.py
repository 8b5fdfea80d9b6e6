"""Drawing with characters, for the terminal and for export alike."""
