"""Ranking recordings by their likeness to a few examples, with no training run."""
