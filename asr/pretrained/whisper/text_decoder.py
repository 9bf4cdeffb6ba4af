"""Whisper's text decoder as a rescoring model for English words: log P(word | previous words, audio).

It generates no text. The recognizer's words have no capitals, digits or punctuation, so the probabilities of such
variants are summed, and other tokens are left out of the softmax.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asr.pretrained.encoder import END_OF_SEGMENT, Words
from asr.pretrained.runtime import create_session
from asr.pretrained.weights import create_damaged_file_error
from asr.pretrained.whisper.tokenizer import SPACE, BpeTokenizer
from asr.support.files import read_bytes

if TYPE_CHECKING:
    from asr.pretrained.whisper.encoder import WhisperEncoder

_NUMBER_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen twenty""".split()  # noqa: SIM905
_NUMERAL_TOKENS = tuple(f"{SPACE}{number}" for number in range(len(_NUMBER_WORDS)))
_PROMPT_TOKENS = "<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"
_END_TOKENS = "<|endoftext|>", ".", "?", "!", ","
_WORD_TOKEN_PATTERN = re.compile(f"{SPACE}?[A-Za-z']+")
# The graph has a reduced vocabulary: these tokens, and then the word tokens. A *token index* is an index into it.
_NON_WORD_TOKENS = *_PROMPT_TOKENS, *_END_TOKENS, *_NUMERAL_TOKENS
_FIRST_WORD_TOKEN_INDEX = len(_NON_WORD_TOKENS)
_MAX_POSITION = 447
_MIN_PROBABILITY = 1e-30


class WhisperTextDecoder:
    """Whisper's implementation of `TextDecoder`."""

    max_segment_seconds = 16  # the cross-attention loses its alignment in longer segments

    def __init__(self, encoder: WhisperEncoder) -> None:
        self._tokenizer = BpeTokenizer(encoder.load_artifact("tokenizer", lambda _: _read_tokenizer(encoder)))
        self._token_ids = np.frombuffer(encoder.load_artifact("vocabulary", lambda _: self._select_tokens()), np.int32)
        self._token_indices = {token_id: index for index, token_id in enumerate(self._token_ids.tolist())}
        self.cross_attention_session = create_session(encoder.load_artifact("cross", _build_cross_attention_graph))
        self.decoder_session = create_session(encoder.load_artifact("decoder", self._build_decoder_graph))
        self.get_token_variants = cache(self._find_token_variants)

    def create_prefix_scorer(self, embeddings: np.ndarray) -> WhisperPrefixScorer:
        _, last_layer = np.hsplit(embeddings, 2)
        return WhisperPrefixScorer(self, last_layer)

    def _select_tokens(self) -> bytes:
        """Return Whisper's token ids for the reduced vocabulary, as int32."""
        token_ids = self._tokenizer.token_ids
        word_ids = sorted(token_id for token, token_id in token_ids.items() if _WORD_TOKEN_PATTERN.fullmatch(token))
        return np.array([*(token_ids[token] for token in _NON_WORD_TOKENS), *word_ids], np.int32).tobytes()

    def _build_decoder_graph(self, weights_path: Path) -> bytes:
        from asr.pretrained.whisper.decoder_graph import build_decoder_graph  # onnx is slow to import

        return build_decoder_graph(weights_path, self._token_ids)

    def _find_token_variants(self, word: str) -> list[list[int]]:
        """For each token of `word`, return the token indices of its case variants, and of any numeral.

        The word is tokenized in the case that needs the fewest tokens, which for a name is capitalized.
        """
        if word == END_OF_SEGMENT:
            return [list(map(_NON_WORD_TOKENS.index, _END_TOKENS))]
        word = "".join(re.findall("[a-z']", word.lower())) or "a"
        forms = [word.capitalize()] if word.split("'")[0] == "i" else [word, word.capitalize(), word.upper()]
        tokens = min(map(self._tokenizer.tokenize_word, forms), key=len)
        variants = [self._find_case_variants(token) for token in tokens]
        if word in _NUMBER_WORDS and len(variants) == 1:
            variants[0].append(_NON_WORD_TOKENS.index(_NUMERAL_TOKENS[_NUMBER_WORDS.index(word)]))
        return variants

    def _find_case_variants(self, token: str) -> list[int]:
        prefix = SPACE if token.startswith(SPACE) else ""
        letters = token.removeprefix(SPACE)
        forms = dict.fromkeys((letters, letters.lower(), letters.capitalize(), letters.upper()))
        token_ids = (self._tokenizer.token_ids.get(prefix + form) for form in forms)
        indices = [self._token_indices[token_id] for token_id in token_ids if token_id in self._token_indices]
        return indices or [_FIRST_WORD_TOKEN_INDEX]


class WhisperPrefixScorer:
    """Keeps one segment's hypotheses in a prefix tree of tokens, so that a shared prefix is computed once."""

    def __init__(self, decoder: WhisperTextDecoder, last_layer: np.ndarray) -> None:
        """`last_layer` is the encoder's final output for the segment, (frames, model_dim)."""
        self._decoder = decoder
        inputs = {"embeddings": np.ascontiguousarray(last_layer[None], np.float32)}
        projections = decoder.cross_attention_session.run(None, inputs)
        self._cross_inputs = {f"cross{index}": projection for index, projection in enumerate(projections)}
        self._kv_cache = np.empty((len(projections), 0, last_layer.shape[1]), np.float32)

        # The tree starts as a chain of the prompt's tokens. These lists are indexed by node.
        last_prompt_token = len(_PROMPT_TOKENS) - 1
        self._tokens = list(range(last_prompt_token))
        self._paths = [list(range(node + 1)) for node in range(last_prompt_token)]  # from the root to the node
        self._logits: list[np.ndarray] = []  # of the next token
        self._word_normalizers: list[float] = []  # Σ exp(logit) over the word tokens
        self._children: dict[tuple[int, int], int] = {}  # by (parent node, token)
        # The (parent node, token) that ends each prefix. That token gets a node only when another follows it.
        self._prefix_ends: dict[Words, tuple[int, int]] = {(): (len(self._tokens) - 1, last_prompt_token)}

    def score_continuations(self, continuations: Iterable[tuple[Words, Words]]) -> list[list[float]]:
        inserted = [list(self._insert_words(prefix, words)) for prefix, words in continuations]
        self._evaluate_new_nodes()
        return [[sum(self._score_token(*step) for step in steps) for steps in words] for words in inserted]

    def compute_upper_bound(self, prefix: Words, word: str) -> float:
        """Score only the first token of `word`, which is free once any word has been scored after `prefix`."""
        node = self._get_or_add_child(*self._prefix_ends[prefix])
        self._evaluate_new_nodes()
        return self._score_token(node, self._decoder.get_token_variants(word)[0])

    def _insert_words(self, prefix: Words, words: Words) -> Iterator[list[tuple[int, list[int]]]]:
        """Add `words` to the tree after `prefix`. For each word, yield the (parent node, variants) of its tokens."""
        node, token = self._prefix_ends[prefix]
        for word in words:
            steps = []
            for variants in self._decoder.get_token_variants(word):
                node = self._get_or_add_child(node, token)
                token = variants[0]
                steps.append((node, variants))
            prefix = (*prefix, word)
            self._prefix_ends[prefix] = node, token
            yield steps

    def _get_or_add_child(self, parent: int, token: int) -> int:
        child = self._children.setdefault((parent, token), len(self._tokens))
        if child == len(self._tokens):
            self._tokens.append(token)
            self._paths.append([*self._paths[parent], child])
        return child

    def _evaluate_new_nodes(self) -> None:
        """Run the decoder once on all the nodes without logits. Each attends only to its own path."""
        first_node = len(self._logits)
        paths = self._paths[first_node:]
        if not paths:
            return
        mask = np.full((1, 1, len(paths), len(self._paths)), -1e9, np.float32)
        for mask_row, path in zip(mask[0, 0], paths, strict=True):
            mask_row[path] = 0
        inputs = {
            "tokens": np.array([self._tokens[first_node:]], np.int64),
            "positions": np.array([[min(len(path) - 1, _MAX_POSITION) for path in paths]], np.int64),
            "mask": mask,
            "past": self._kv_cache,
        }
        (logits_by_node,), present = self._decoder.decoder_session.run(None, inputs | self._cross_inputs)
        self._kv_cache = np.concatenate([self._kv_cache, present], axis=1)
        for logits in logits_by_node:
            logits -= logits[_FIRST_WORD_TOKEN_INDEX:].max()
            self._logits.append(logits)
            self._word_normalizers.append(float(np.exp(logits[_FIRST_WORD_TOKEN_INDEX:]).sum()))

    def _score_token(self, node: int, variants: Sequence[int]) -> float:
        """Return the log probability that one of `variants` follows `node`.

        The softmax covers only the word tokens and `variants`, because a sentence may end anywhere in a segment.
        """
        logits = self._logits[node][variants].tolist()
        non_word_logits = (x for token, x in zip(variants, logits, strict=True) if token < _FIRST_WORD_TOKEN_INDEX)
        normalizer = self._word_normalizers[node] + sum(map(math.exp, non_word_logits))
        return math.log(sum(map(math.exp, logits)) + _MIN_PROBABILITY) - math.log(normalizer)


def _read_tokenizer(encoder: WhisperEncoder) -> bytes:
    """Return the contents of the encoder's `tokenizer.json`, after checking that it has the tokens that are needed."""
    path = encoder.fetch_tokenizer()
    tokenizer_json = read_bytes(path)
    try:
        itemgetter(*_NON_WORD_TOKENS)(BpeTokenizer(tokenizer_json).token_ids)
    except ValueError, KeyError, TypeError:
        raise create_damaged_file_error(path) from None
    return tokenizer_json


def _build_cross_attention_graph(weights_path: Path) -> bytes:
    from asr.pretrained.whisper.decoder_graph import build_cross_attention_graph  # onnx is slow to import

    return build_cross_attention_graph(weights_path)
