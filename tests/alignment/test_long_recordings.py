"""Forced alignment of a long recording with one untimed transcript."""

import re
import tracemalloc

import numpy as np
import pytest
import soundfile
from alignment.long_audio import (
    RATE,
    TALK_UTTERANCE_COUNT,
    UNSPOKEN_SENTENCE,
    format_sentences,
    get_reference_text,
    write_long_recording,
)
from click.testing import CliRunner
from conftest import DATA, HELLO_TEXT, read_sample_rows

import asr
from asr.alignment.anchors import match_common_ngrams
from asr.audio import read_audio
from asr.cli.commands import app
from asr.corpus import read_corpus


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return write_long_recording(tmp_path_factory.mktemp("talk") / "talk.wav", TALK_UTTERANCE_COUNT)


def measure_peak_megabytes(recognizer, path, references):
    tracemalloc.start()
    recognizer.align(path, " ".join(format_sentences(references)))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 1e6


def run_align_command(*arguments):
    """Run `asr align` in this process, and return its standard output."""
    result = CliRunner().invoke(app, ["align", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_word_times_match_those_of_separately_aligned_utterances(talk, recognizer):
    path, references = talk
    result = recognizer.align(path, " ".join(format_sentences(references)))
    expected_words, expected_starts = zip(
        *(
            (word.word, reference.start + word.start)
            for reference, (audio, _, text) in zip(references, read_sample_rows(), strict=False)
            for word in recognizer.align(audio, text).words
        ),
        strict=True,
    )
    assert tuple(word.word for word in result.words) == expected_words
    assert not result.gaps
    assert np.quantile(np.abs(np.subtract([word.start for word in result.words], expected_starts)), 0.9) < 0.05
    assert [sentence.text for sentence in result.sentences()] == format_sentences(references)


def test_deleted_and_inserted_passages_are_reported_as_gaps(talk, caplog):
    path, references = talk
    sentences = format_sentences(references)
    result = asr.load().align(path, " ".join([*sentences[:10], *sentences[14:25], UNSPOKEN_SENTENCE, *sentences[25:]]))
    assert [sentence.text for sentence in result.sentences()] == sentences[:10] + sentences[14:]
    deletion, insertion = result.gaps
    assert deletion == (pytest.approx(references[10].start, abs=0.5), pytest.approx(references[13].end, abs=0.5), "")
    insertion_time = pytest.approx(references[25].start, abs=0.5)
    assert insertion == (insertion_time, insertion_time, UNSPOKEN_SENTENCE)
    assert f"left out {deletion}, {insertion}" in caplog.text


def test_wrong_transcript_raises_input_error(talk, recognizer):
    path, references = talk
    with pytest.raises(asr.InputError, match="does not fit its text"):
        recognizer.align(path, " ".join(reference.text for reference in references).replace(" ", " please "))


def test_peak_memory_grows_by_under_4_mb_per_minute(talk, recognizer, tmp_path):
    path, references = talk
    longer_path, longer_references = write_long_recording(tmp_path / "longer.wav")
    recognizer.align(path, " ".join(format_sentences(references)))  # loads the kernels
    longer_peak = measure_peak_megabytes(recognizer, longer_path, longer_references)
    extra_minutes = (longer_references[-1].end - references[-1].end) / 60
    assert longer_peak - measure_peak_megabytes(recognizer, path, references) < 4 * extra_minutes


def test_align_command_writes_sentences_as_manifest_subtitles_and_elan(talk, model_directory, tmp_path, caplog):
    path, references = talk
    lines = [reference.text.capitalize() for reference in references]
    lines[3] = f"={lines[3]} <>"
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    (corpus / "talk.wav").write_bytes(path.read_bytes())
    (corpus / "talk.txt").write_text("\n".join(lines))
    manifest, elan, subtitles = (tmp_path / name for name in ("out.tsv", "out.eaf", "out.vtt"))
    for output in (manifest, elan, subtitles):
        run_align_command(corpus, "-m", model_directory, "-o", output)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    for output in (manifest, elan):
        clips = read_corpus(output)
        assert [clip.text for clip in clips] == lines
        assert [get_reference_text(references, clip) for clip in clips] == [reference.text for reference in references]
    assert f"\t={references[3].text.capitalize()}" not in manifest.read_text()  # a spreadsheet would run it
    cues = [cue.split("\n", 1)[1].split() for cue in subtitles.read_text().split("\n\n")[1:-1]]
    assert cues == [line.replace("<>", "&lt;&gt;").split() for line in lines]

    subtitles.write_text("WEBVTT\n\nNOTE my corrections\n")
    run_align_command(manifest, "-m", model_directory, "-o", subtitles)  # the clips go into one file
    assert "is kept as out.vtt.~1~" in caplog.text or "left alone" in caplog.text
    assert any("my corrections" in file.read_text() for file in tmp_path.glob("out.vtt*"))
    srt_text = run_align_command(manifest, "-m", model_directory, "-f", "srt", "-o", "-")
    minutes, seconds = re.findall(r"00:(\d\d):(\d\d),\d+ -->", srt_text)[-1]
    assert 60 * int(minutes) + int(seconds) == pytest.approx(references[-1].start, abs=1)
    with pytest.raises(asr.InputError, match="is also an input"):
        run_align_command(manifest, "-o", manifest)
    with pytest.raises(asr.InputError, match="choose from textgrid, tsv"):
        run_align_command(corpus, "-f", "trn", "-o", tmp_path / "x")


def test_anchors_are_common_ngrams_in_increasing_order():
    pairs = match_common_ngrams("xyzabcd-efgq-ij", "abcdXXefgxyzij")
    assert pairs == [(3, 0), (4, 1), (5, 2), (6, 3), (8, 6), (9, 7), (10, 8)]


def test_anchors_are_found_with_a_two_word_vocabulary():
    text = "".join(np.random.default_rng(0).choice(["y", "n"], 2000))
    pairs = match_common_ngrams(text[:900] + text[1200:], text)
    assert sum(j == i + 300 * (i >= 900) for i, j in pairs) > 1680


def test_reading_stops_at_the_duration_limit(recognizer, monkeypatch):
    monkeypatch.setattr("asr.alignment.recording.MAX_RECORDING_HOURS", 1 / 3600)
    with pytest.raises(asr.InputError, match="over the limit of 24 hours"):
        recognizer.align((read_audio(DATA / "hello.wav", RATE), RATE), HELLO_TEXT)


def test_duration_limit_is_checked_in_the_header_before_reading(recognizer, tmp_path, monkeypatch):
    with soundfile.SoundFile(tmp_path / "a.au", "w", 2000, 1, "ULAW") as file:
        file.truncate(25 * 3600 * 2000)
    monkeypatch.delattr("asr.alignment.recording.open_audio")
    with pytest.raises(asr.InputError, match=r"a\.au: is over the limit of 24 hours"):
        recognizer.align(tmp_path / "a.au", HELLO_TEXT)
