"""The main screen: its commands, its layout, and what surrounds the panes."""
