"""English text normalization for scoring: different written forms of the same speech are not errors."""
