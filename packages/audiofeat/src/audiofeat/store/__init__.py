"""Features and embeddings, computed once and kept on disk."""
