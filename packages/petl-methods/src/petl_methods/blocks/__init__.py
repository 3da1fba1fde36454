"""A model's transformer blocks and their parts: described by a table, or found by running them."""
