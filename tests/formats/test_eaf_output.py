"""The ELAN files that we write, as pympi and our own reader see them."""

import shutil
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, run_cli
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.annotations import Segment, Word
from asr.corpus import Utterance, read_corpus
from asr.decoder.results import Result
from asr.formats.eaf import format_eaf
from asr.formats.timeline import collect_segments


def make_word(text, start, end, channel=None):
    return Word(text, start, end, 1.0, (), channel)


def save_eaf(directory, segments):
    (directory / "a.wav").touch()
    (directory / "a.eaf").write_text(format_eaf(segments, directory / "a.wav", directory), "utf-8")
    return directory / "a.eaf"


def test_pympi_reads_each_channels_phrases_and_words_on_the_recordings_clock(tmp_path):
    pympi = pytest.importorskip("pympi")
    words = (
        make_word("good", 0, 0.5, 1),
        make_word("day", 0.6, 1, 1),
        make_word("yes", 0.7, 1.2, 2),
        make_word("bye", 2, 2.5, 1),
    )
    clip = Utterance(tmp_path / "a.wav", "a", start=60, end=63)
    document = pympi.Eaf(str(save_eaf(tmp_path, collect_segments([(clip, Result(words, 3))]))))
    names = [name for name in document.get_tier_names() if "draft" not in name]
    assert {name: document.get_annotation_data_for_tier(name) for name in names} == {
        "phrases@channel 1": [(60000, 61000, "good day"), (62000, 62500, "bye")],
        "words@channel 1": [(60000, 60500, "good"), (60600, 61000, "day"), (62000, 62500, "bye")],
        "phrases@channel 2": [(60700, 61200, "yes")],
        "words@channel 2": [(60700, 61200, "yes")],
    }
    assert document.get_parameters_for_tier("words@channel 2")["PARENT_REF"] == "phrases@channel 2"


def test_tier_segment_keeps_its_times_for_any_hypothesis(tmp_path):
    clip = Utterance(tmp_path / "a.wav", "a", speaker="Al", start=60, end=63, tier="Al")
    for words, text in (((make_word("good", 0.2, 0.5), make_word("bye", 2, 2.5)), "good bye"), ((), "")):
        (segment,) = collect_segments([(clip, Result(words, 3))])
        assert (*segment[:3], segment.speaker) == (text, 60, 63, "Al")


@pytest.mark.parametrize(
    ("media", "directory", "relative", "mime_type"),
    [
        ("récit 1.WAV", ".", "./récit 1.WAV", "audio/x-wav"),
        ("media/100% #1 [a]?.flac", "out", "../media/100% #1 [a]?.flac", "audio/*"),
        ("media/a.mkv", ".", "./media/a.mkv", "video/*"),
    ],
)
def test_media_link_is_relative_to_the_output_directory(tmp_path, monkeypatch, media, directory, relative, mime_type):
    monkeypatch.chdir(tmp_path)
    link = ElementTree.fromstring(format_eaf([], Path(media), Path(directory))).find("HEADER/MEDIA_DESCRIPTOR").attrib
    url = f"{tmp_path.resolve().as_uri()}/{relative.lstrip('./')}"
    assert link == {"MEDIA_URL": url, "RELATIVE_MEDIA_URL": relative, "MIME_TYPE": mime_type}


TEXT = (
    st.lists(st.sampled_from([*"<>&\"'é日ŋ", "]]>", "&amp;", "<!--", " x"]), max_size=4).map("".join).map("a{}".format)
)
SEGMENT_FIELDS = st.tuples(st.integers(0, 9), st.integers(1, 3), TEXT, st.sampled_from(["A", 'B & "C"']))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(spoken=st.lists(SEGMENT_FIELDS, min_size=1, max_size=5))
def test_any_segments_keep_their_text_and_never_overlap_in_a_tier(tmp_path_factory, spoken):
    segments = [
        Segment(text, start, start + duration, [make_word(text, start, start + 4)], speaker)
        for start, duration, text, speaker in spoken
    ]
    root = ElementTree.parse(save_eaf(tmp_path_factory.mktemp("eaf"), segments))
    times = {slot.get("TIME_SLOT_ID"): int(slot.get("TIME_VALUE")) / 1000 for slot in root.iter("TIME_SLOT")}
    assert list(times.values()) == sorted(times.values())
    actual = {"phrases": [], "words": []}
    for tier in root.iter("TIER"):
        intervals = [
            (node.findtext("*"), times[node.get("TIME_SLOT_REF1")], times[node.get("TIME_SLOT_REF2")])
            for node in tier.iter("ALIGNABLE_ANNOTATION")
        ]
        assert all(a[2] <= b[1] for a, b in pairwise(intervals))
        actual[tier.get("LINGUISTIC_TYPE_REF")] += [(*interval, tier.get("PARTICIPANT")) for interval in intervals]
    assert (
        sorted(actual["phrases"])
        == sorted(actual["words"])
        == sorted((*segment[:3], segment.speaker) for segment in segments)
    )


def test_invalid_xml_characters_are_replaced(tmp_path):
    save_eaf(tmp_path, [Segment("a\x07b", 0, 1)])
    assert [utterance.text for utterance in read_corpus(tmp_path)] == ["a\ufffdb"]


def test_recognize_writes_one_file_for_all_the_clips_of_a_recording(model_directory, tmp_path):
    samples, rate = soundfile.read(DATA / "hello.wav")
    soundfile.write(tmp_path / "talk.wav", np.concatenate([np.pad(samples, (0, 5 * rate - len(samples)))] * 2), rate)
    shutil.copy(DATA / "hello.wav", tmp_path)
    rows = ["path,start,end,speaker,text", "talk.wav,0,4,al,", "hello.wav,,,,", "talk.wav,5,9,bo,"]
    (tmp_path / "m.csv").write_text(rows[0] + "\n" + "".join(f"{row}{HELLO_TEXT}\n" for row in rows[1:]))
    for command in ("recognize m.csv -f eaf -o out", "recognize hello.wav -o one.eaf"):
        assert run_cli(*command.split(), "-m", model_directory, cwd=tmp_path).returncode == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["hello.eaf", "talk.eaf"]
    assert 'RELATIVE_MEDIA_URL="./hello.wav"' in (tmp_path / "one.eaf").read_text()
    assert "0 errors in 21 words" in run_cli("wer", "m.csv", "out", cwd=tmp_path).stdout
    shutil.copy(tmp_path / "out/talk.eaf", tmp_path)
    actual = [
        (int(utterance.start), utterance.speaker, utterance.text)
        for utterance in read_corpus(tmp_path / "talk.wav", include_drafts=True)
    ]
    assert actual == [(0, "al", HELLO_TEXT), (5, "bo", HELLO_TEXT)]
