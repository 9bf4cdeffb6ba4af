"""Data preparation for training: screening, the vocabulary, the language model and feature extraction."""
