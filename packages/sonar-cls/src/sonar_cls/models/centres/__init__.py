"""The detector: a recording becomes tokens once, and a small head finds the centre and length of each event in them."""
