"""From a recording to scores and events: embedders, heads, decoders, and the run on disk."""
