"""From state scores to words, by Viterbi beam search.

Read `token_passing` first, which does one frame. `beam_search` runs it over an utterance. The tokens move through a
`search_space`, which `graph_expansion` and `lm_lookahead` build on demand from a `graph`. They leave `backpointers`,
which are read as a `lattice` of words, each with a `confidence`. `decoder` joins all this to the acoustic model.
"""
