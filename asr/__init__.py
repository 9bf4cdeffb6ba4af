"""Speech recognition with hidden Markov models.

recognizer = asr.train("train.tsv")    # or asr.load("my-model"), or asr.load() for the bundled model
recognizer.recognize("call.wav").text
"""

import lazy_loader

__version__ = "0.4.0"

# Each name in __init__.pyi is imported on first use, because importing Numba takes longer than some whole commands.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
