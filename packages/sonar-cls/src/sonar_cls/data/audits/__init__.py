"""What is in a corpus, and what would make a score on it mislead."""
