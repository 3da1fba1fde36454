"""From waveforms to what a backbone takes in."""
