"""Pretrained transformers, and where their weights come from."""
