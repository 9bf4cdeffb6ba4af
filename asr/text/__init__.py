"""Text tokenization and normalization. This package depends on no lexicon, language model or audio code."""
