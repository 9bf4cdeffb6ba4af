"""Language models: back-off n-grams, Kneser-Ney estimation, pruning, ARPA files and JSGF grammars."""
