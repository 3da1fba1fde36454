"""The whole path on synthetic scenes."""
