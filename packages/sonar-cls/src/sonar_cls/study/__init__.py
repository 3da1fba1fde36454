"""Comparing methods over seeds and folds."""
