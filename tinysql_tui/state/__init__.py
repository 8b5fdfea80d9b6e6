"""What the app is showing, and the actions that change it."""
