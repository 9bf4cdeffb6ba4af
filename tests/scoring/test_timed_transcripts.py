"""Scoring the output of other systems: subtitles, CTM, STM, Whisper's files, tiers, and directories of those."""

import itertools
import re
import shutil
import subprocess

import pytest
from conftest import DATA, HELLO_TEXT, run_cli
from corpus.sample_files import FORMATTERS, format_cues, format_toolbox_eaf, write_files, write_textgrid
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.corpus import Utterance, read_corpus, write_manifest
from asr.errors import InputError
from asr.scoring import compare, score_files, score_systems

TEXTS = st.lists(
    st.lists(st.sampled_from(["да", "kala", "7", "12"]), min_size=1, max_size=3).map(" ".join), min_size=1, max_size=3
)


@pytest.mark.parametrize("suffix", FORMATTERS)
@settings(derandomize=True, deadline=None, max_examples=10)
@given(texts=TEXTS)
def test_every_format_scores_only_words_with_any_suffix_or_in_a_directory(tmp_path_factory, suffix, texts):
    content, plain = FORMATTERS[suffix](list(enumerate(texts))), " ".join(texts)
    files = {
        "a": content,
        "plain": plain,
        f"hyp/a.{suffix.rpartition('.')[2]}": content,
        "ref/a.txt": "\n".join(texts),
    }
    root = write_files(tmp_path_factory.mktemp("timed"), files)
    for pair in (("a", "plain"), ("a", "a"), ("ref", "hyp")):
        for reference, hypothesis in (pair, pair[::-1]):
            score = score_files(root / reference, root / hypothesis)
            assert (score.words, score.errors) == (len(plain.split()), 0)


def test_any_two_formats_pair_despite_different_segmentation(tmp_path):
    reference, hypothesis = list(enumerate(["kala talo", "vesi"])), list(enumerate(["kala", "talo", "tuli"]))
    for reference_suffix, hypothesis_suffix in itertools.product(FORMATTERS, repeat=2):
        write_files(
            tmp_path,
            {"ref/a": FORMATTERS[reference_suffix](reference), "hyp/a": FORMATTERS[hypothesis_suffix](hypothesis)},
        )
        score = score_files(tmp_path / "ref/a", tmp_path / "hyp/a")
        assert (score.words, score.errors) == (
            3,
            3 if hypothesis_suffix == "ctm" and reference_suffix in ("stm", "eaf", "labels.txt") else 1,
        )


def test_roll_up_captions_count_each_line_once(tmp_path):
    cues = ["one<00:00:00.500><c> two</c>", "one two\n ", "one two\nthree<00:00:02.500><c> four</c>"]
    write_files(
        tmp_path,
        {"a.vtt": "WEBVTT\n\n" + format_cues("00:0{start}.000 --> 00:0{end}.000\n{text}\n\n", enumerate(cues))},
    )
    assert score_files(tmp_path / "a.vtt", tmp_path / "a.vtt").words == 4


def test_textgrids_and_elan_files_are_scored_like_corpora(tmp_path):
    write_files(
        tmp_path, {"c/a.wav": None, "c/a.eaf": format_toolbox_eaf([(0, "kala talo"), (1, "vesi")]), "hyp/x": None}
    )
    assert [(utterance.start, utterance.text, utterance.speaker) for utterance in read_corpus(tmp_path / "c")] == [
        (0, "kala talo", "A"),
        (1, "vesi", "A"),
    ]
    write_textgrid(tmp_path / "hyp/a.TextGrid", {"words": [(0, 1, "kala"), (1, 2, "vesi")], "phones": [(0, 1, "k")]})
    for reference, hypothesis in (("c", "hyp"), ("c/a.eaf", "hyp/a.TextGrid")):
        assert score_files(tmp_path / reference, tmp_path / hypothesis).confusions() == [("talo", "", 1)]


STM = """a A al 0.0 2.0 kala { talo / koti }
a A al 2.0 4.0 ignore_time_segment_in_scoring
a A bo 4.5 6.0 (öö) vesi
a B cy 0.0 6.0 tuli maa
b A al 0.0 1.0 puu
"""
CTM = """a A 0.2 0.5 kala
a A 1.7 0.4 koti
a A 2.5 0.5 melu
a A 4.1 0.2 ja
a A 5.0 0.5 vesi
a B 0.3 0.5 tuli
a B 5.0 0.5 suo
"""


def test_ctm_words_are_assigned_to_stm_segments_by_time_and_channel(tmp_path):
    score = score_files(write_files(tmp_path, {"ref.stm": STM, "hyp.ctm": CTM}) / "ref.stm", tmp_path / "hyp.ctm")
    totals = {name: (counts.words, counts.errors) for name, counts in score.speakers.items()}
    assert totals == {"al": (3, 1), "bo": (2, 1), "cy": (2, 1)}
    if shutil.which("sctk"):
        command = "sctk sclite -D -r ref.stm stm -h hyp.ctm ctm -o rsum stdout"
        table = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        rows = [line.replace("|", " ").split() for line in table.splitlines() if re.match(r"\s*\| (al|bo|cy)", line)]
        assert totals == {row[0]: (int(row[2]), int(row[7])) for row in rows}


def test_systems_of_different_formats_are_compared_on_whole_recordings(tmp_path):
    write_files(
        tmp_path, {"ref.stm": STM, "hyp.ctm": CTM, "text/a.txt": "kala talo tuli maa vesi", "text/b.wav.txt": "puu"}
    )
    ctm_score, text_score = score_systems(tmp_path / "ref.stm", [tmp_path / "hyp.ctm", tmp_path / "text"])
    assert (
        ctm_score.utterances,
        text_score.utterances,
        text_score.errors,
        compare(ctm_score, text_score).second_wins,
    ) == (2, 2, 0, 2)


def test_directory_of_stm_files_keeps_sclite_notation(tmp_path):
    write_files(tmp_path, {"ref/a.stm": STM.partition("b A")[0], "hyp/a.ctm": CTM.replace("koti", "koti(2)")})
    score = score_files(tmp_path / "ref", tmp_path / "hyp", exact=True)
    assert (score.words, score.errors) == (6, 2)


def test_final_word_in_parentheses_is_not_a_trn_id(tmp_path):
    write_files(tmp_path, {"ref/a.txt": "kala (talo)", "hyp/a.txt": "kala talo", "ids": "kala (talo)"})
    for reference, hypothesis, words in (("ref", "hyp", 2), ("ref/a.txt", "hyp/a.txt", 2), ("ref/a.txt", "ids", 1)):
        score = score_files(tmp_path / reference, tmp_path / hypothesis)
        assert (score.words, score.errors) == (words, 0)


def test_timestamps_and_markup_are_not_scored(tmp_path):
    write_files(
        tmp_path, {"ref": "kala talo", "hyp": "00:00:01 kala\n(00:02) talo", "ttml": "<tt>\n<p>kala talo</p></tt>"}
    )
    assert score_files(tmp_path / "ref", tmp_path / "hyp").errors == 0
    with pytest.raises(InputError, match="is XML or HTML"):
        score_files(tmp_path / "ref", tmp_path / "ttml")


@pytest.mark.parametrize(
    ("reference", "hypothesis"), [("约翰·史密斯说'好'吗", "约翰 史密斯 说 好 吗"), ("ｺｰﾋｰﾊﾟﾝ", "コーヒー パン")]
)
def test_punctuation_and_character_width_are_ignored_in_unspaced_text(tmp_path, reference, hypothesis):
    score = score_files(write_files(tmp_path, {"ref": reference, "hyp": hypothesis}) / "ref", tmp_path / "hyp")
    assert (score.words, score.errors) == (len(hypothesis.replace(" ", "")), 0)


def test_whisper_output_files_count_once_and_a_missing_hypothesis_is_reported(tmp_path):
    hypothesis = {f"hyp/s1/a.{suffix}": FORMATTERS[suffix]([(0, "kala")]) for suffix in ("srt", "vtt", "tsv", "json")}
    write_files(tmp_path, hypothesis | {"hyp/s1/a.txt": "kala", "ref/s1/a.txt": "kala", "ref/README.txt": "About"})
    assert score_files(tmp_path / "ref", tmp_path / "hyp").words == 1
    with pytest.raises(InputError, match="no hypothesis for 's2/a'"):
        score_files(write_files(tmp_path, {"ref/s2/a.txt": "talo"}) / "ref", tmp_path / "hyp")


FRAGMENTS = [
    "\n",
    " ",
    "a",
    "1",
    "0.5",
    "00:01.0",
    " --> ",
    "WEBVTT",
    '{"text":',
    "}",
    "[",
    "]",
    "<ANNOTATION_DOCUMENT",
    "\t",
]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    text=st.lists(st.sampled_from(FRAGMENTS)).map("".join), suffix=st.sampled_from(["srt", "ctm", "stm", "json", "txt"])
)
def test_random_text_gives_counts_or_a_one_line_error(tmp_path_factory, text, suffix):
    root = write_files(tmp_path_factory.mktemp("junk"), {f"f/a.{suffix}": text, "g/a.txt": "a"})
    for reference, hypothesis in itertools.product([f"f/a.{suffix}", "f", "g", "g/a.txt"], repeat=2):
        try:
            assert score_files(root / reference, root / hypothesis).errors >= 0
        except InputError as error:
            assert "\n" not in str(error)


UNUSUAL_NAMES = ["a\tb", "a b", "a_b", "take (2", "#1 x)", "line\nbreak", '"q', "=1+1"]


@pytest.mark.parametrize("output_format", ["text", "tsv", "trn", "ctm", "json"])
def test_unusual_file_names_round_trip_through_every_output_format(model_directory, tmp_path, output_format):
    write_files(tmp_path, {f"c/{name}.txt": HELLO_TEXT for name in UNUSUAL_NAMES})
    for name in UNUSUAL_NAMES:
        shutil.copy(DATA / "hello.wav", tmp_path / f"c/{name}.wav")
    names = [f"{name}.wav" for name in UNUSUAL_NAMES]
    run_cli("recognize", *names, "-m", model_directory, "-f", output_format, "-o", "../hyp", cwd=tmp_path / "c")
    lines = (tmp_path / "hyp").read_text().splitlines()
    assert len(lines) == {"tsv": 9, "ctm": 56}.get(output_format, 8)
    assert output_format != "ctm" or {len(line.split()) for line in lines} == {6}
    score = score_files(tmp_path / "c", tmp_path / "hyp")
    assert (score.words, score.errors) == (56, 0)


def test_unusual_file_names_round_trip_through_a_manifest(tmp_path):
    write_files(tmp_path, dict.fromkeys(f"{name}.wav" for name in UNUSUAL_NAMES))
    write_manifest(tmp_path / "m.tsv", [Utterance(tmp_path / f"{name}.wav", name, "hi") for name in UNUSUAL_NAMES])
    assert [utterance.path.stem for utterance in read_corpus(tmp_path / "m.tsv")] == UNUSUAL_NAMES
