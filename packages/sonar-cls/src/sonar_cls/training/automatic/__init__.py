"""`method auto`: choosing a model from the training and validation data alone, within a budget."""
