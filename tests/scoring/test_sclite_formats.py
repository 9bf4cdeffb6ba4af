"""CTM and STM notation, overlapping segments, and ELAN's time origins."""

import itertools
import random
import re
import shutil
import subprocess

import pytest
from corpus.sample_files import format_toolbox_eaf, write_files
from rapidfuzz.distance import Levenshtein

import asr
from asr.errors import InputError
from asr.scoring import score_files

WORDS = ["ka", "ke", "ki", "ko"]


def score_texts(directory, reference, hypothesis, names=("ref.stm", "hyp.ctm"), **options):
    write_files(directory, dict(zip(names, (reference, hypothesis), strict=True)))
    return score_files(directory / names[0], directory / names[1], **options)


def format_ctm(timed_words, name="a"):
    return "".join(f"{name} 1 {start:.2f} 0.02 {word}\n" for start, word in sorted(timed_words))


def generate_ctm_lines(rng, channel):
    for start in range(rng.randint(0, 12)):
        first, second = (f"a {channel} {start}.{tenths} 0.2 {rng.choice(WORDS)}" for tenths in (1, 4))
        begin, middle, end = (f"a {channel} * * <ALT{suffix}>" for suffix in ("_BEGIN", "", "_END"))
        variants = [[first], [f"{first};noun;x"], [f"{first} 0.5 fp al"], [begin, first, middle, first, second, end]]
        yield from rng.choice([*variants, [begin, first, middle, end]])


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sclite")
@pytest.mark.parametrize("seed", range(8))
def test_ctm_notation_matches_sclite_error_counts(tmp_path, seed):
    rng = random.Random(seed)
    spans = itertools.product("AB", range(0, 12, 3))
    reference = "".join(f"a {c} s {t}.0 {t + 3}.0 {' '.join(rng.choices(WORDS, k=2))};tag\n" for c, t in spans)
    hypothesis = "".join(f"{line}\n" for channel in "AB"[: 1 + seed % 2] for line in generate_ctm_lines(rng, channel))
    score = score_texts(tmp_path, reference, hypothesis)
    command = "sctk sclite -D -r ref.stm stm -h hyp.ctm ctm -o rsum stdout"
    table = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    totals = re.findall(r"\d+", next(line for line in table.splitlines() if "| Sum" in line))
    assert (score.words, score.errors) == (int(totals[1]), int(totals[6]))


ALTERNATION = "a 1 * * <ALT_BEGIN>\na 1 0.1 0.2 ka\na 1 * * <ALT>\na 1 0.1 0.1 ke\na 1 0.2 0.1 ki\na 1 * * <ALT_END>\n"


@pytest.mark.parametrize("exact", [False, True])
def test_ctm_reference_may_contain_alternations(tmp_path, exact):
    score = score_texts(tmp_path, ALTERNATION + "a 1 0.5 -0.01 ko\n", "ke ki ko", ("ref", "hyp"), exact=exact)
    assert (score.words, score.errors) == (2, 0)


def test_only_sclite_formats_allow_alternations_in_a_hypothesis(tmp_path):
    assert score_texts(tmp_path, "ka ko (u1)", "{ ka / ke } @ ko;x (ku) (u1)", ("ref.trn", "hyp.trn")).errors == 0
    assert score_texts(tmp_path, "ka ko", "{ ka / ke } ko (ku) .", ("ref.txt", "hyp.txt")).errors == 2


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        (ALTERNATION.replace("a 1 * * <ALT_END>\n", ""), "line 1: <ALT_BEGIN> has no <ALT_END>"),
        (ALTERNATION.partition("\n")[2], "line 2: <ALT> has no <ALT_BEGIN>"),
        ("SPEAKER a 1 0.50 1.25 <NA> <NA> al <NA> <NA>\n", "hyp: is RTTM"),
        (";; turns\nSPKR-INFO a 1 <NA> <NA> <NA> unknown al <NA>\n", "hyp: is RTTM"),
    ],
)
def test_malformed_ctm_and_rttm_are_rejected(tmp_path, hypothesis, message):
    with pytest.raises(InputError, match=message):
        score_texts(tmp_path, "a 1 al 0.0 2.0 ka\n", hypothesis, ("ref.stm", "hyp"))


def compute_min_errors(segments, words):
    """Try every assignment of `words` to `segments`."""
    totals = []
    for assignment in itertools.product(range(len(segments)), repeat=len(words)):
        parts = [
            [word for word, segment_index in zip(words, assignment, strict=True) if segment_index == index]
            for index in range(len(segments))
        ]
        totals.append(sum(map(Levenshtein.distance, segments, parts, strict=True)))
    return min(totals)


def test_overlapping_segments_match_exhaustive_assignment(tmp_path):
    rng = random.Random(0)
    for _ in range(30):
        segments = [rng.choices(WORDS, k=rng.randint(1, 4)) for _ in range(rng.randint(2, 3))]
        words = rng.choices(WORDS, k=rng.randint(1, 6))
        reference = "".join(f"a 1 s{index} 0.0 9.0 {' '.join(segment)}\n" for index, segment in enumerate(segments))
        score = score_texts(tmp_path, reference, format_ctm(enumerate(words)))
        assert score.errors == compute_min_errors(segments, words)


@pytest.mark.parametrize("hypothesis_name", ["hyp.ctm", "hyp.txt"])
@pytest.mark.parametrize("reference_name", ["ref.stm", "ref.vtt", "ref.txt"])
def test_exact_transcript_of_overlapping_speech_has_no_errors(tmp_path, reference_name, hypothesis_name):
    rng = random.Random(1)
    vocabulary = [consonant + vowel for consonant in "klmpstv" for vowel in "aiou"]
    line_formats = {
        "ref.stm": "a 1 s{speaker} {start}.0 {end}.0 {text}\n",
        "ref.vtt": "00:{start:02}.000 --> 00:{end:02}.000\n<v s{speaker}>{text}\n\n",
        "ref.txt": "{start}.0\t{end}.0\t{text}\n",
    }
    reference, timed_words = "", []
    for index, start in enumerate(range(0, 48, 3)):
        end = start + rng.randint(1, 8)
        words = rng.choices(vocabulary, k=2 * (end - start))
        timed_words += zip(sorted(rng.uniform(start, end - 0.1) for _ in words), words, strict=True)
        reference += line_formats[reference_name].format(speaker=index % 3, start=start, end=end, text=" ".join(words))
    sorted_words = [(position / 1e4 + start, word) for position, (start, word) in enumerate(sorted(timed_words))]
    ctm = "".join(f"a 1 {start:.4f} 0.02 {word}\n" for start, word in sorted_words)
    hypothesis = ctm if hypothesis_name == "hyp.ctm" else " ".join(word for _, word in sorted_words)
    score = score_texts(tmp_path, reference, hypothesis, (reference_name, hypothesis_name))
    assert (score.words, score.errors) == (len(timed_words), 0)


def test_overlap_assignment_keeps_normalization_alternations_and_speakers(tmp_path):
    reference = "a 1 al 0.0 9.0 we paid $25 for { the / a } lamp\na 1 bo 1.0 7.0 (oh) that's not cheap\n"
    words = "we paid that twenty is five not dollars for deep a lamp"
    score = score_texts(tmp_path, reference, format_ctm((0.7 * n, word) for n, word in enumerate(words.split())))
    assert {name: counts.errors for name, counts in score.speakers.items()} == {"al": 0, "bo": 1}


def test_word_outside_the_collar_of_its_segment_is_an_error(tmp_path):
    reference = "a 1 al 0.0 9.0 ka ke\na 1 bo 1.0 2.0 ki\n"
    assert score_texts(tmp_path, reference, format_ctm([(0, "ka"), (5, "ke"), (8, "ki")])).errors == 2


@pytest.mark.parametrize(("media_name", "offset"), [("camera", 0), ("close.mic", 7), ("story", 0)])
def test_elan_times_follow_the_media_file_that_the_ctm_names(tmp_path, media_name, offset):
    header = (
        '<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///x/camera.mp4"/>'
        '<MEDIA_DESCRIPTOR MEDIA_URL="file:///x/close.mic.wav" TIME_ORIGIN="7000"/></HEADER><TIME_ORDER>'
    )
    reference = format_toolbox_eaf([(0, "kala talo"), (1, "vesi")]).replace("<TIME_ORDER>", header)
    hypothesis = format_ctm([(offset + 0.1, "kala"), (offset + 0.5, "talo"), (offset + 1.5, "vesi")], media_name)
    score = score_texts(tmp_path, reference, hypothesis, ("story.eaf", "hyp.ctm"))
    assert (score.utterances, score.errors) == (2, 0)


def test_speaker_labels_in_plain_text_are_not_words_but_ids_still_pair(tmp_path):
    files = {
        "plain": "Is it ready?\nOne more day.\nSend it.\n",
        "labelled": "Ines Roy: Is it ready?\nPaul: One more day.\nInes Roy: Send it.\n",
        "ids": "U1: Is it ready?\nU2: Send it.\n",
        "reordered": "U2: Send it.\nU1: Is it ready?\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for reference, hypothesis, word_count in (
        ("plain", "labelled", 8),
        ("labelled", "plain", 8),
        ("ids", "reordered", 5),
    ):
        score = score_files(tmp_path / reference, tmp_path / hypothesis)
        assert (score.errors, score.words) == (0, word_count)


def test_field_annotations_are_not_scored():
    score = asr.wer("taa (laughs) xxx <fr: parce que> mbo", "taa mbo")
    assert (score.errors, score.words) == (0, 2)
