"""From what users have on disk to a manifest and its split."""
