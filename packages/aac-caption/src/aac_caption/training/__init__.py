"""Training, adapting and running captioners, and studies of them."""
