"""Markov chains, hidden Markov models and hidden semi-Markov models. This package is independent of speech."""

import lazy_loader

# The names in __init__.pyi are imported on first use, because importing Numba takes longer than many commands do.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
