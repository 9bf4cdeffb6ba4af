"""Format detection, and the fields that each reader fills."""

from pathlib import Path

import pytest
from corpus.sample_files import FORMATTERS, TIER_TEXTS, format_eaf, format_media_descriptor, write_files

from asr.annotations import Format, elan
from asr.annotations.parsing import ReadOptions, TextFile
from asr.annotations.registry import detect_format, read_transcript
from asr.corpus import find_recordings, read_corpus
from asr.scoring import score_files

CUES = [(0, "kala talo"), (1, "vesi")]


def read_text_as_transcript(text, **options):
    file = TextFile(Path("a"), text)
    return read_transcript(file, detect_format(file, set(Format)), ReadOptions(**options))


@pytest.mark.parametrize(
    ("suffix", "expected_format"),
    [
        ("srt", Format.SUBTITLES),
        ("txt", Format.SUBTITLES),
        ("labels.txt", Format.AUDACITY),
        ("tsv", Format.TABLE),
        ("vendor.json", Format.JSON),
        ("ctm", Format.CTM),
        ("stm", Format.STM),
        ("eaf", Format.ELAN),
    ],
)
def test_format_is_detected_from_content_and_gives_the_same_words(suffix, expected_format):
    transcript = read_text_as_transcript(FORMATTERS[suffix](CUES))
    assert (transcript.format, transcript.path, transcript.is_checked) == (expected_format, Path("a"), True)
    assert " ".join(segment.text for segment in transcript.segments).split() == ["kala", "talo", "vesi"]


def test_format_outside_the_candidates_is_plain_text():
    assert detect_format(TextFile(Path("a.ctm"), FORMATTERS["ctm"](CUES)), [Format.SUBTITLES]) is Format.TEXT


def test_ctm_words_keep_their_times_and_confidence():
    (segment,) = read_text_as_transcript("a B 1.0 0.5 talo\na B 0.25 0.5 kala 0.75\n").segments
    assert (segment.recording_id, segment.channel, segment.text) == ("a", 2, "kala talo")
    assert [(word.start, word.end, word.confidence) for word in segment.words] == [(0.25, 0.75, 0.75), (1, 1.5, 1)]


def test_plain_text_lines_keep_their_speakers():
    transcript = read_text_as_transcript("Ines: Ready?\nPaul: Yes.\nInes: Go.\nNow.\n")
    assert [segment.speaker for segment in transcript.segments] == ["Ines", "Paul", "Ines", "Ines"]
    assert [segment.text for segment in transcript.segments] == ["Ready?", "Yes.", "Go.", "Now."]


def test_elan_reader_returns_the_generation_and_the_media_offsets():
    header = format_media_descriptor("a.mp4") + format_media_descriptor("b.wav", origin=500)
    header += '<PROPERTY NAME="asr-generation">2</PROPERTY>'
    transcript = read_text_as_transcript(format_eaf("tx||speech", header), media_name="b.wav")
    assert (transcript.generation, transcript.is_unedited) == (2, False)
    assert transcript.media_offsets == (("a.mp4", -0.5), ("b.wav", 0))
    assert [segment.start for segment in transcript.segments] == [1.5, 4.5]


def test_elan_sidecar_is_parsed_once(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.wav": None, "a.eaf": format_eaf("tx||speech"), "a.txt": "good morning yes"})
    parsed_texts = []
    parse_xml = elan.fromstring
    monkeypatch.setattr(elan, "fromstring", lambda text: parsed_texts.append(text) or parse_xml(text))
    for read in (read_corpus, find_recordings):
        assert [utterance.text for utterance in read(tmp_path)] == TIER_TEXTS["speech"]
    assert score_files(tmp_path / "a.eaf", tmp_path / "a.txt").errors == 0
    assert len(parsed_texts) == 3


def test_audacity_point_label_is_skipped_with_a_warning(tmp_path, caplog):
    write_files(tmp_path, {"a.wav": None, "a.txt": "1.0\t2.0\tkala\n3.0\t3.0\tmarker\n"})
    assert [utterance.text for utterance in read_corpus(tmp_path)] == ["kala"]
    assert "no length: 'marker' at 3 s" in caplog.text
