"""Surveys with a detector: events in any amount of audio, and their presence by hour and day."""
