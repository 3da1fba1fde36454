"""Using a finished run on other recordings."""
