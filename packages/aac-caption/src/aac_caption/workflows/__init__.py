"""What the commands do. Each module imports torch only once its arguments have been checked."""
