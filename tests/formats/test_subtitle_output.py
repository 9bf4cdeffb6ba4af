"""Where subtitles, their lines and overlong sentences break."""

import random
import shutil
from itertools import combinations, pairwise
from pathlib import Path

import pytest
from conftest import DATA, run_cli

from asr.alignment.aligned_text import AlignedText, AlignedToken
from asr.annotations import Word
from asr.corpus import Utterance
from asr.decoder.results import Result
from asr.formats.cues import (
    LONG_PAUSE_SECONDS,
    MAX_CUE_SECONDS,
    MAX_LINE_CHARACTERS,
    _CueLayout,
    _split_into_runs,
    build_cues,
    build_recording_cues,
    wrap_lines,
)
from asr.text.breaks import compute_break_costs, find_min_cost_spans
from asr.text.punctuation import ends_clause

WORDS = "the of and which twenty one kitchen light is extraordinarily Mr. we went, home. Yes! дом, 今 天。".split()  # noqa: SIM905
LONG_TEXT = "we walked along the river for most of the morning and then we had lunch in the garden of the old hotel"


def make_aligned(text, word_seconds=0.3):
    """Return `text` aligned with one word for each token. A token such as `_0.5` is a pause of that many seconds."""
    tokens = []
    time = 0.0
    for token in text.split(" "):
        if token.startswith("_"):
            time += float(token[1:])
        else:
            word = Word(token.strip(), round(time, 2), round(time + word_seconds, 2), 1.0, ())
            time += word_seconds
            tokens.append(AlignedToken(token + " ", (word,)))
    return AlignedText(tuple(token.words[0] for token in tokens), time, passages=(tuple(tokens),))


def make_recognized(text, word_seconds=0.3):
    result = make_aligned(text, word_seconds)
    return Result(result.words, result.seconds)


def get_cue_texts(result):
    return [cue.text for cue in build_cues(result)]


def generate_words(rng, count, channel=None):
    time = 0.0
    for _ in range(count):
        start = round(time + rng.choice([0] * 12 + [0.05, 0.2, 0.7, 1.0, 3]), 2)
        time = round(start + rng.choice([0.05, 0.2, 0.3, 0.4, 1.5]), 2)
        yield Word(rng.choice(WORDS), start, time, 1.0, (), channel)


@pytest.mark.parametrize("seed", range(30))
def test_cues_keep_every_word_and_every_limit(seed):
    rng = random.Random(seed)
    words = (*generate_words(rng, rng.randrange(150), 1), *generate_words(rng, rng.randrange(50), 2))
    result = Result(words, max(word.end for word in words) + rng.choice([0, 5]))
    for channel, channel_words in result.group_words_by_channel().items():
        cues = [cue for cue in build_cues(result) if cue.channel == channel]
        assert [word for cue in cues for word in cue.words] == channel_words
        assert all(a.end <= b.start for a, b in pairwise(cues)) and cues[-1].end <= result.seconds
        for cue in cues:
            assert "".join(cue.text.split()) == "".join(word.word for word in cue.words)
            assert len(lines := cue.text.split("\n")) <= 2 and max(map(len, lines)) <= MAX_LINE_CHARACTERS
            assert (
                cue.start == cue.words[0].start and cue.words[-1].end <= cue.end <= cue.start + MAX_CUE_SECONDS + 1e-6
            )
            assert all(round(b.start - a.end, 3) < LONG_PAUSE_SECONDS for a, b in pairwise(cue.words))


@pytest.mark.parametrize("seed", range(30))
def test_cue_layout_matches_exhaustive_search(seed):
    rng = random.Random(seed)
    count = rng.randint(1, 11)
    (tokens,) = _split_into_runs(Result(tuple(generate_words(rng, count)), 0))
    layout = _CueLayout(tokens)
    costs = {(start, stop): cost for stop in range(1, count + 1) for start, cost in layout.list_cue_spans(stop)}
    partitions = (pairwise([0, *cuts, count]) for size in range(count) for cuts in combinations(range(1, count), size))
    min_cost = min(sum(costs.get(span, float("inf")) for span in spans) for spans in partitions)
    assert sum(costs[span] for span in find_min_cost_spans(count, layout.list_cue_spans)) == pytest.approx(min_cost)


@pytest.mark.parametrize("seed", range(10))
def test_overlong_sentences_and_untimed_lines_keep_every_word(seed):
    rng = random.Random(seed)
    text = " ".join(rng.choices([*LONG_TEXT.split(), "well,", "—", "«", "今天很好，"], k=200)) + " end."
    sentences = make_aligned(text).sentences()
    assert (
        " ".join(sentence.text for sentence in sentences) == text
        and max(sentence.duration for sentence in sentences) <= 20
    )
    lines = wrap_lines(text)
    assert "".join("".join(lines).split()) == "".join(text.split()) and max(map(len, lines)) <= MAX_LINE_CHARACTERS


def test_overlong_sentence_is_cut_at_a_pause():
    half = " ".join([LONG_TEXT] * 2)
    assert [sentence.text for sentence in make_aligned(f"{half} the _0.2 {LONG_TEXT}, {LONG_TEXT}.").sentences()] == [
        f"{half} the",
        f"{LONG_TEXT}, {LONG_TEXT}.",
    ]


def test_english_breaks_before_a_phrase():
    lines = [line.split() for text in get_cue_texts(make_recognized(LONG_TEXT)) for line in text.split("\n")]
    assert {line[0] for line in lines[1:]} <= {"for", "and", "in", "of"} and min(map(len, lines)) > 2


@pytest.mark.parametrize(
    ("text", "pair"),
    [
        ("Yesterday evening we all met Mr. _0.2 Brown outside the station.", "Mr. Brown"),
        ("the old house cost nearly twenty five thousand pounds last year", "twenty five thousand"),
    ],
)
def test_titles_and_numbers_stay_whole(text, pair):
    assert any(pair in cue_text for cue_text in get_cue_texts(make_aligned(text)))


def test_english_phrasing_rules_do_not_apply_to_other_languages():
    tokens = [f"{word} " for word in "was er an diesem abend in der stadt will weiß niemand so genau".split()]  # noqa: SIM905
    assert len(set(compute_break_costs(tokens, [0.0] * (len(tokens) - 1))[:-1])) == 1


@pytest.mark.parametrize("token", ["дом, ", "好，", "نعم، ", "said;” ", "then — ", "ሰላም፣ ", "what?” "])
def test_clause_marks_of_any_script(token):
    assert ends_clause(token, "x") and not ends_clause("U.S. ", "Army") and not ends_clause("pre- ", "and")


def test_pauses_and_sentence_marks_end_cues():
    assert get_cue_texts(make_recognized("please turn on the light _0.6 it is dark in here")) == [
        "please turn on the light",
        "it is dark in here",
    ]
    assert get_cue_texts(make_recognized("turn on the _1.0 light")) == ["turn on the", "light"]
    assert get_cue_texts(make_aligned("Turn on the light. It is dark in here.")) == [
        "Turn on the light.",
        "It is dark in here.",
    ]


def test_newline_ends_a_cue_only_where_it_may_end_a_sentence():
    assert get_cue_texts(make_aligned("Turn on the\n kitchen light for\n Anna.")) == [
        "Turn on the kitchen light for Anna."
    ]
    assert get_cue_texts(make_aligned("Chapter One\n _0.5 It was dark outside.")) == [
        "Chapter One",
        "It was dark outside.",
    ]
    assert get_cue_texts(make_aligned("here is one line\n and here another")) == [
        "here is one line",
        "and here another",
    ]


def test_short_cue_is_extended_into_the_silence():
    assert [(cue.start, cue.end) for cue in build_cues(make_recognized("yes _2 no _0.1"))] == [
        (0, 0.7),
        (2.3, pytest.approx(2.7)),
    ]


def test_oversized_token_gets_its_own_cue():
    assert get_cue_texts(make_recognized(f"see {'x' * 90} now")) == ["see", "x" * 90, "now"]
    assert (
        get_cue_texts(make_recognized("so slow", word_seconds=8)) == ["so", "slow"]
        and get_cue_texts(Result((), 1)) == []
    )


@pytest.mark.parametrize(
    ("start", "speaker", "expected"),
    [
        (0.9, "a", ["Turn on the kitchen light."]),
        (0.9, "b", ["Turn on the", "kitchen light."]),
        (0.5, "a", ["Turn on the", "kitchen light."]),  # they overlap, so two are speaking
    ],
)
def test_consecutive_clips_of_one_speaker_share_a_cue(start, speaker, expected):
    first = Utterance(Path("a.wav"), "1", speaker="a", start=0.0), make_aligned("Turn on the")
    second = Utterance(Path("a.wav"), "2", speaker=speaker, start=start), make_aligned("kitchen light.")
    cues = build_recording_cues([second, first])
    assert [cue.text for cue in cues] == expected and cues[-1].words[-2].start == start


def test_corrected_subtitles_are_aligned_with_their_capitals_and_punctuation(tmp_path):
    shutil.copy(DATA / "hello.wav", tmp_path)
    assert run_cli("recognize", "hello.wav", "-o", "hello.srt", cwd=tmp_path).returncode == 0
    draft = (tmp_path / "hello.srt").read_text()
    for old, new in {"hello": "Hello,", "the ": "the\n", "light": "LIGHTS!"}.items():
        draft = draft.replace(old, new)
    (tmp_path / "hello.srt").write_text(draft)
    assert run_cli("align", "hello.srt", "-o", "done.srt", cwd=tmp_path).returncode == 0
    cues = [cue.split("\n", 2)[2] for cue in (tmp_path / "done.srt").read_text().split("\n\n")[:-1]]
    assert " ".join(cues).split("\n") == ["Hello, please turn on the kitchen LIGHTS!"]
