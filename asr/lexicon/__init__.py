"""Pronunciations: lexicon files, graphemic lexicons, G2P and the open vocabulary."""
