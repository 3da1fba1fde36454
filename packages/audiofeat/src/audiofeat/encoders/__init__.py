"""Frozen encoders, which turn a clip into a short sequence of embeddings."""
