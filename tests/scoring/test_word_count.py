"""One reference has one word count, whatever the hypothesis and whichever other systems are scored."""

import unicodedata

import pytest
from corpus.sample_files import write_files

from asr.errors import InputError
from asr.scoring import rank, score_files, score_systems, wer
from asr.scoring.normalizer_set import NormalizerSet
from asr.scoring.score import TranscriptPairs, score_pairs

MEETING_VTT = """WEBVTT

00:00.000 --> 00:03.000
<v Ada Roy>is the plan ready

00:04.000 --> 00:07.000
<v Ben Ito>it needs one more week

00:08.000 --> 00:09.000
<v Ada Roy>send it then
"""


@pytest.mark.parametrize(
    ("reference", "hypotheses"),
    [
        (
            "we owe $205 and I haven't paid",
            ["we owe two oh five dollars", "two hundred and five dollars I have not paid"],
        ),
        ("the healthcare plan", ["the health care plan", "the healthcare plan"]),
        ("ka { ke / ki ko } ku", ["ka ke ku", "ka ki ko ku"]),
        ("um 12-3 hotel", ["um hotel", "and then we went to the hotel for the night"]),
        ("DIE STRASSE", ["die Straße", "die Strasse"]),
    ],
)
def test_counts_do_not_depend_on_the_hypothesis(reference, hypotheses):
    scores = [wer(reference, hypothesis) for hypothesis in [*hypotheses, ""]]
    assert len({(score.words, score.characters, type(score.normalizer)) for score in scores}) == 1
    assert (scores[-1].rate, scores[-1].character_rate) == (1, 1)


def test_decomposed_accents_do_not_change_the_language():
    reference = "Zoë Müller-Lenz"
    assert wer(unicodedata.normalize("NFD", reference), reference).words == wer(reference, reference).words == 2


def test_fewer_errors_rank_first():
    reference = "it is { so / very very very very very much so } cold"
    scores = {
        "two": wer(reference, "at as very very very very very much so cold"),
        "one": wer(reference, "at is so cold"),
    }
    assert [score.errors for score in rank(scores).scores.values()] == [1, 2]


def test_counts_do_not_depend_on_the_recognizer_vocabulary():
    pairs = TranscriptPairs(["kala-talo vesi"], ["kala talo vesi"])
    scores = [
        score_pairs(pairs, NormalizerSet(pairs.references, vocabulary=vocabulary))
        for vocabulary in ((), {"kala", "talo", "vesi"})
    ]
    assert [(score.words, score.errors) for score in scores] == [(2, 2), (2, 0)]


def test_counts_do_not_depend_on_other_systems(tmp_path):
    reference = "a 1 al 0.0 2.0 we paid $5\na 1 bo 2.0 4.0 million thanks to you\n"
    ctm = "a 1 0.1 0.2 we\na 1 0.5 0.2 paid\na 1 2.5 0.2 million\na 1 3.0 0.2 thanks\n"
    write_files(
        tmp_path, {"ref.stm": reference, "timed.ctm": ctm, "plain.txt": "we paid five dollars million thanks to me"}
    )
    single_score = score_files(tmp_path / "ref.stm", tmp_path / "timed.ctm")
    joint_scores = score_systems(tmp_path / "ref.stm", [tmp_path / "timed.ctm", tmp_path / "plain.txt"])
    for score in (single_score, *joint_scores):
        assert (score.words, score.characters) == (8, 41)
        assert {name: counts.words for name, counts in score.speakers.items()} == {"al": 4, "bo": 4}


def test_counts_do_not_depend_on_line_joining(tmp_path):
    subtitles = "1\n00:00:00,000 --> 00:00:01,000\nkala talo vesi\n"
    write_files(tmp_path, {"ref.txt": "kala talo\nvesi\n", "lines.txt": "kala\nvesi\n", "cues.srt": subtitles})
    scores = [score_files(tmp_path / "ref.txt", tmp_path / name) for name in ("lines.txt", "cues.srt")]
    assert [(score.words, score.characters) for score in scores] == [(3, 13), (3, 13)]


@pytest.mark.parametrize("is_reference", [True, False])
def test_words_and_errors_are_attributed_to_cue_speakers(tmp_path, is_reference):
    write_files(
        tmp_path, {"meeting.vtt": MEETING_VTT, "plain.txt": "is the plan ready it needs two more days send it then"}
    )
    paths = [tmp_path / "meeting.vtt", tmp_path / "plain.txt"]
    score = score_files(*(paths if is_reference else paths[::-1]))
    totals = {name: (counts.words, counts.errors) for name, counts in score.speakers.items()}
    assert totals == {"Ada Roy": (7, 0), "Ben Ito": (5, 2)}
    assert ("from the hypothesis" in score.note) != is_reference


@pytest.mark.parametrize(
    ("name", "content"),
    [("ref.txt", ""), ("ref.txt", " \n\n"), ("ref.txt", "[music]"), ("ref.stm", ";; none\n"), ("ref.vtt", "WEBVTT\n")],
)
def test_an_empty_reference_is_rejected(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    (tmp_path / "hyp.txt").write_text("go on")
    with pytest.raises(InputError, match=f"{name}: the reference has no words"):
        score_files(tmp_path / name, tmp_path / "hyp.txt")
