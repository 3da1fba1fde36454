"""Finding, reading, cutting and writing audio files."""
