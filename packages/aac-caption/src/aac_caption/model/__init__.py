"""The captioner: its tokenizer, network and decoding."""
