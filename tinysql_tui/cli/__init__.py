"""The command line: one module a command. Torch and Textual load only when needed."""
