"""The one job that takes a model over many recordings, and the tables that it ends in."""
