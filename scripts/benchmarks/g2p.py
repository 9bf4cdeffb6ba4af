"""Accuracy and speed of grapheme-to-phoneme conversion (G2P)."""

import time
import zlib
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from asr.lexicon.dictionary import read_lexicon
from asr.lexicon.g2p import guess_pronunciations
from asr.model.file_names import LEXICON_FILE
from asr.support.files import BUNDLED_MODEL_DIRECTORY
from benchmarks.measure import Rows, check_maximum


def measure_g2p(lexicon_path: Path = BUNDLED_MODEL_DIRECTORY / LEXICON_FILE) -> Rows:
    """Predict a tenth of a lexicon from the rest. Each prediction is scored against the word's nearest variant."""
    lexicon = read_lexicon(lexicon_path)
    guess_pronunciations(["tab"], {"bat": lexicon["bat"]})  # compiles the kernels
    # The hyperparameters were tuned on the words with remainder 1.
    held_out = {word: lexicon.pop(word) for word in list(lexicon) if zlib.crc32(word.encode()) % 10 == 0}
    start_time = time.process_time()
    predictions = guess_pronunciations(held_out, lexicon)
    seconds = time.process_time() - start_time
    word_error_count = phone_error_count = phone_count = 0
    for word, variants in held_out.items():
        phones = predictions[word][0].phones if word in predictions else ()
        distance, length = min(
            (Levenshtein.distance(phones, variant.phones), len(variant.phones)) for variant in variants
        )
        word_error_count += distance > 0
        phone_error_count += distance
        phone_count += length
    return [
        {
            "lexicon": "CMUdict",
            "words learned": len(lexicon),
            "words guessed": len(held_out),
            "seconds": seconds,
            "words wrong, %": check_maximum(100 * word_error_count / len(held_out), 30),
            "phones wrong, %": 100 * phone_error_count / phone_count,
        }
    ]
