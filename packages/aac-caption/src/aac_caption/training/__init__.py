"""Training and adapting captioners."""
