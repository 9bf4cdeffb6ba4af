"""The sentences of an aligned transcript."""

from itertools import pairwise

import pytest
from conftest import DATA, HELLO_TEXT

import asr
from asr.alignment.aligned_text import AlignedText, AlignedToken
from asr.formats.subtitles import format_vtt, srt
from asr.lexicon.token_offsets import find_token_offsets


def build_aligned_text(text, words, pauses=()):
    """Give each of `words` 0.3 s. `pauses` maps a word's index to the seconds of silence before it."""
    token_words = {}
    time = 0.0
    offsets = find_token_offsets(text, words, dict.fromkeys(words, ()))
    for index, (word, offset) in enumerate(zip(words, offsets, strict=True)):
        time += dict(pauses).get(index, 0) + 0.3
        token_words.setdefault(offset, []).append(asr.Word(word, round(time - 0.3, 2), round(time, 2)))
    passage = tuple(
        AlignedToken(text[start:stop], tuple(token_words[start])) for start, stop in pairwise([*token_words, None])
    )
    return AlignedText(tuple(word for token in passage for word in token.words), time, passages=(passage,))


@pytest.mark.parametrize(
    ("sentences", "separator", "words"),
    [
        (["“Dr. Lee is 21!” she said.", "Well-known?"], " ", "dr lee is twenty one she said well known"),
        (["« Oui ! »", "— Non [door slams]…"], " ", "oui non [door_slams]"),
        (["one line", "another"], "\r\n", "one line another"),
        (["今天很好。", "「你呢？」"], "", "今天 很 好 你 呢"),
    ],
)
def test_sentences_preserve_the_original_text(sentences, separator, words):
    result = build_aligned_text(separator.join(sentences), words.split())
    assert [sentence.text for sentence in result.sentences()] == sentences


def test_first_word_of_each_token_has_its_display_form():
    (sentence,) = build_aligned_text("Lee is 21!", ["lee", "is", "twenty", "one"]).sentences()
    assert [word.text for word in sentence.words] == ["Lee", "is", "21!", ""]


def test_unpunctuated_text_and_long_cues_are_split_at_pauses():
    words = HELLO_TEXT.split() * 2
    unpunctuated = build_aligned_text(" ".join(words), words, {4: 0.3, 7: 0.8})
    assert [sentence.text for sentence in unpunctuated.sentences()] == [HELLO_TEXT] * 2
    punctuated = build_aligned_text(" ".join(words * 2) + ".", words * 2, {7: 0.8, 14: 1.0})
    assert len(punctuated.sentences()) == 1
    cue_lines = [cue.split("\n")[2:] for cue in srt(punctuated).split("\n\n")[:-1]]
    assert cue_lines == [[HELLO_TEXT, HELLO_TEXT], [HELLO_TEXT, f"{HELLO_TEXT}."]]


def test_subtitles_add_no_spaces_to_an_unspaced_script():
    words = tuple(asr.Word(word, index / 4, (index + 1) / 4) for index, word in enumerate(["今", "天", "ok", "好"]))
    assert format_vtt(asr.Result(words, 1)).endswith("\n今天 ok 好\n\n")


def test_short_recording_is_split_into_sentences():
    first, second = asr.load().align(DATA / "hello.wav", "Hello! Please turn on the kitchen light.").sentences()
    assert first.text == "Hello!"
    assert len(second.words) == 6
    assert first.end <= second.start
