"""The public functions. Each chooses its task once, and calls the stages in order."""
