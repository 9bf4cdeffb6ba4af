"""Whisper's text decoder and tokenizer, compared with `transformers` and `tokenizers`."""

import math
from functools import partial

import numpy as np
import pytest
from conftest import DATA, HELLO_TEXT, WHISPER_TINY, require_pretrained_files, use_empty_cache

from asr.audio import read_audio
from asr.pretrained.encoder import END_OF_SEGMENT
from asr.pretrained.families import restore_encoder
from asr.pretrained.weights import TOKENIZER_FILENAME, fetch_file
from asr.pretrained.whisper import decoder_graph
from asr.pretrained.whisper.tokenizer import BpeTokenizer

HELLO_WORDS = tuple(HELLO_TEXT.split())


@pytest.fixture(scope="module")
def embeddings(whisper_tiny):
    return whisper_tiny.encode([read_audio(DATA / "hello.wav", 16000)], 16000)[0]


@pytest.fixture(scope="module")
def text_decoder(whisper_tiny):
    require_pretrained_files(WHISPER_TINY, TOKENIZER_FILENAME)
    return whisper_tiny.create_text_decoder()


def score_words(text_decoder, embeddings, words):
    return text_decoder.create_prefix_scorer(embeddings).score_continuations([((), words)])[0]


def test_reference_scores_best_and_prefix_tree_matches_separate_scoring(text_decoder, embeddings):
    scorer = text_decoder.create_prefix_scorer(embeddings)
    (reference_scores,) = scorer.score_continuations([((), (*HELLO_WORDS, END_OF_SEGMENT))])
    assert np.mean(reference_scores) > -1
    prefix = HELLO_WORDS[:3]
    alternatives = [("off", "the"), ("on", "a", "chicken"), ("kubernetes", END_OF_SEGMENT), ("ключ",)]
    alternative_scores = scorer.score_continuations((prefix, words) for words in alternatives)
    for words, scores in zip(alternatives, alternative_scores, strict=True):
        assert sum(scores) < sum(reference_scores[3:]) - 3
        assert scorer.compute_upper_bound(prefix, words[0]) >= scores[0]
        assert scores == pytest.approx(score_words(text_decoder, embeddings, prefix + words)[3:], abs=0.5)


def test_scores_are_finite_beyond_last_position_embedding(text_decoder, embeddings):
    assert np.isfinite(score_words(text_decoder, embeddings, HELLO_WORDS * 70)).all()


def test_float32_scores_match_transformers(whisper_tiny, embeddings, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    use_empty_cache(monkeypatch, tmp_path)
    for name in ("build_cross_attention_graph", "build_decoder_graph"):
        monkeypatch.setattr(decoder_graph, name, partial(getattr(decoder_graph, name), int8=False))
    words = ("hello", "please", "turn", "off")
    scores = score_words(restore_encoder(whisper_tiny.identity).create_text_decoder(), embeddings, words)

    token_ids = transformers.AutoTokenizer.from_pretrained(WHISPER_TINY).get_vocab()
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    input_ids = torch.tensor([[token_ids[token] for token in (*prompt, *(f"Ġ{word}" for word in words))]])
    with torch.no_grad():
        model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER_TINY)
        output = model(encoder_outputs=(torch.tensor(embeddings[None, :, 384:]),), decoder_input_ids=input_ids)
    spellings = {token: token.removeprefix("Ġ").replace("'", "a") for token in token_ids}
    word_token_ids = [
        token_ids[token] for token, letters in spellings.items() if letters.isascii() and letters.isalpha()
    ]
    for word, probabilities, score in zip(words, output.logits[0].softmax(1)[3:], scores, strict=False):
        variants = [f"Ġ{form}" for form in (word, word.title(), word.upper())]
        variant_ids = [token_ids[token] for token in variants if token in token_ids]
        expected = math.log(probabilities[variant_ids].sum() / probabilities[word_token_ids].sum())
        assert score == pytest.approx(expected, abs=0.01)


def test_tokenizer_matches_tokenizers_library():
    require_pretrained_files(WHISPER_TINY, TOKENIZER_FILENAME)
    path = fetch_file(WHISPER_TINY, TOKENIZER_FILENAME)
    reference = pytest.importorskip("tokenizers").Tokenizer.from_file(str(path))
    tokenizer = BpeTokenizer(path.read_bytes())
    rng = np.random.default_rng(0)
    random_words = ["".join(rng.choice(list("aeilmrstdvAST'"), rng.integers(1, 12))) for _ in range(2000)]
    for word in [*random_words, *HELLO_WORDS, "don't", "O'Neill's", "KUBERNETES", "'em", "girls'"]:
        assert tokenizer.tokenize_word(word) == reference.encode(f" {word}", add_special_tokens=False).tokens
    assert tokenizer.token_ids == reference.get_vocab()
