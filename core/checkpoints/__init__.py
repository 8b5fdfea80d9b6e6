"""Our snapshot format, and one reader for each foreign one."""
