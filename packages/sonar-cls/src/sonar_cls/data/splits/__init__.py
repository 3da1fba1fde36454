"""Dividing a corpus into train, validation and test, and finding what crosses the division."""
