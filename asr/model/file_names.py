"""The names of the files in a model directory, and the format name that identifies one."""

FORMAT_NAME = "asr model"
SETTINGS_FILE = "model.json"
ARRAYS_FILE = "acoustic.npz"
LEXICON_FILE = "lexicon.txt"
LM_FILE = "lm.arpa"
COMPRESSED_LM_FILE = f"{LM_FILE}.xz"  # read only if there is no uncompressed one
GUESSED_LEXICON_FILE = "guessed.txt"
MODEL_FILES = ARRAYS_FILE, SETTINGS_FILE, LEXICON_FILE, LM_FILE, GUESSED_LEXICON_FILE
