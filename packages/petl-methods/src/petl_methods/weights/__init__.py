"""The modules that the methods add. They are apart so that reading a method's options does not import torch."""
