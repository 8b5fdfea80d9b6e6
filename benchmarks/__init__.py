"""Every speed figure, each beside a baseline from the same run."""
