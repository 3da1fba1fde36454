"""Captioning files with a finished run."""
