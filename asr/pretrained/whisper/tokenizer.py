"""Whisper's byte-pair encoding (BPE), for English words.

The `tokenizers` library implements it, but its releases from 1.0 cannot be installed beside other Whisper packages.
"""

import json
import math
import re
from itertools import pairwise

SPACE = "Ġ"
_PRE_TOKEN_PATTERN = re.compile(f"'s|'t|'re|'ve|'m|'ll|'d|{SPACE}?[A-Za-z]+|{SPACE}?'+")  # merges stay inside a match


class BpeTokenizer:
    def __init__(self, tokenizer_json: bytes) -> None:
        """A damaged `tokenizer_json` raises `ValueError`, `KeyError` or `TypeError`."""
        config = json.loads(tokenizer_json)
        self.token_ids = config["model"]["vocab"] | {token["content"]: token["id"] for token in config["added_tokens"]}
        merges = (merge if isinstance(merge, str) else " ".join(merge) for merge in config["model"]["merges"])
        self._merge_ranks = {merge: rank for rank, merge in enumerate(merges)}

    def tokenize_word(self, word: str) -> list[str]:
        """Return the tokens of a space followed by `word`, which has only ASCII letters and apostrophes."""
        pre_tokens = _PRE_TOKEN_PATTERN.findall(SPACE + word)
        return [token for pre_token in pre_tokens for token in self._apply_merges(list(pre_token))]

    def _apply_merges(self, tokens: list[str]) -> list[str]:
        """Merge the adjacent pair of the lowest rank, until no pair has a rank."""
        while True:
            ranks = [self._merge_ranks.get(f"{left} {right}", math.inf) for left, right in pairwise(tokens)]
            min_rank = min(ranks, default=math.inf)
            if min_rank == math.inf:
                return tokens
            index = ranks.index(min_rank)
            tokens[index : index + 2] = [tokens[index] + tokens[index + 1]]
