"""Comparing methods and domains over seeds."""
