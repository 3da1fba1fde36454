"""Scoring a run, or the detections of any tool, on labelled recordings."""
