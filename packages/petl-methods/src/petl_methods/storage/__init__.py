"""Tunings on disk: in our own format, in peft's, and as the checkpoints of transformers' Trainer."""
