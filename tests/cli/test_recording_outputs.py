"""The segments of one recording share an output file, on the recording's clock."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from conftest import DATA, HELLO_TEXT, read_sample_rows
from corpus.sample_files import write_textgrid
from praatio.textgrid import openTextgrid

from asr.audio import read_audio
from asr.cli.commands import app
from asr.corpus import read_corpus

SEGMENTS = [(8.0, "ben"), (0.0, "anna"), (4.0, "ben")]  # out of order on purpose
WORD_COUNT = len(HELLO_TEXT.split())


@pytest.fixture
def invoke(model_directory, tmp_path, monkeypatch):
    """Run a command in a directory with `talk.wav`, in which `talk.tsv` lists three sentences by two speakers."""
    monkeypatch.chdir(tmp_path)
    samples, rate = soundfile.read(DATA / "hello.wav")
    soundfile.write("talk.wav", np.tile(np.pad(samples, (0, 4 * rate - len(samples))), 4), rate)
    rows = "".join(f"talk.wav\t{start}\t{start + 3.5}\t{speaker}\t{HELLO_TEXT}\n" for start, speaker in SEGMENTS)
    (tmp_path / "talk.tsv").write_text("path\tstart\tend\tspeaker\ttext\n" + rows)

    def invoke_command(command):
        return CliRunner().invoke(app, [*command.split(), "-m", str(model_directory)], catch_exceptions=False).stdout

    return invoke_command


def get_segment_starts(times):
    """For each time, the start of the four-second segment that it lies in."""
    return [4 * (time // 4) for time in times]


@pytest.mark.parametrize("command", ["align", "recognize"])
def test_textgrid_spans_the_recording_with_tiers_for_each_speaker(invoke, tmp_path, command):
    invoke(f"{command} talk.tsv -f textgrid -o out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["talk.TextGrid"]
    grid = openTextgrid("out/talk.TextGrid", includeEmptyIntervals=False)
    assert grid.tierNames == ("anna - words", "anna - phones", "ben - words", "ben - phones")
    assert (grid.minTimestamp, grid.maxTimestamp) == (0, 16)
    words, phones = (grid.getTier(f"ben - {name}").entries for name in ("words", "phones"))
    assert [word.label for word in words] == HELLO_TEXT.split() * 2
    assert get_segment_starts(word.start for word in words) == [4] * WORD_COUNT + [8] * WORD_COUNT
    assert {word.start for word in words} < {phone.start for phone in phones}


def test_aligned_elan_file_has_words_and_phones_for_each_speaker(invoke):
    pympi = pytest.importorskip("pympi")
    invoke("align talk.tsv -o aligned.eaf")
    eaf = pympi.Eaf("aligned.eaf")
    tiers = [f"{name}@{speaker}" for speaker in ("anna", "ben") for name in ("phrases", "words", "phones")]
    assert list(eaf.get_tier_names()) == tiers
    start, end, _ = max(eaf.get_annotation_data_for_tier("words@ben"))
    last_phones = sorted(eaf.get_annotation_data_for_tier("phones@ben"))[-3:]
    assert [phone for *_, phone in last_phones] == ["L", "AY", "T"]
    assert 8000 < start == last_phones[0][0] < last_phones[-1][1] == end


@pytest.mark.parametrize("command", ["align", "recognize"])
def test_ctm_is_sorted_and_has_the_recordings_names_and_times(invoke, tmp_path, command):
    shutil.copy(DATA / "hello.wav", "a.wav")
    with (tmp_path / "talk.tsv").open("a") as manifest:
        manifest.write(f"a.wav\t\t\tanna\t{HELLO_TEXT}\n")
    invoke(f"{command} talk.tsv -o words.ctm")
    rows = [line.split() for line in (tmp_path / "words.ctm").read_text().splitlines()]
    expected = [(name, "1", start) for name, start in (("a", 0), ("talk", 0), ("talk", 4), ("talk", 8))]
    assert [(row[0], row[1], 4 * (float(row[2]) // 4)) for row in rows[::WORD_COUNT]] == expected
    assert [row[4] for row in rows] == HELLO_TEXT.split() * 4


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs NIST's SCTK")
def test_sclite_reads_the_ctm_of_a_call(invoke, tmp_path):
    samples, rate = soundfile.read("talk.wav")
    is_second_speaker = np.arange(len(samples)) // (4 * rate) % 2
    soundfile.write("call.wav", np.stack([samples * (1 - is_second_speaker), samples * is_second_speaker], 1), rate)
    turns = [(1, 0), (1, 8), (2, 4), (2, 12)]
    (tmp_path / "call.stm").write_text(
        "".join(f"call {c} s{c} {start} {start + 4} {HELLO_TEXT}\n" for c, start in turns)
    )
    invoke("recognize call.wav -o call.ctm")
    command = ["sctk", "sclite", "-r", "call.stm", "stm", "-h", "call.ctm", "ctm", "-o", "pra", "stdout"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert report.count(f"Scores: (#C #S #D #I) {WORD_COUNT} 0 0 0") == 4


def test_recognized_subtitles_are_on_the_recordings_clock(invoke):
    invoke("recognize talk.tsv -o talk.srt")
    cues = read_corpus("talk.srt")
    assert [cue.text for cue in cues] == [HELLO_TEXT] * 3
    assert get_segment_starts(cue.start for cue in cues) == [0, 4, 8]


def test_speaker_labels_name_the_speakers_and_are_not_aligned(invoke, tmp_path, recognizer):
    shutil.copy(DATA / "hello.wav", "a.wav")
    labelled = "Ines: Hello!\nPaul Roy: Please turn on the kitchen light."
    (tmp_path / "a.txt").write_text(labelled)
    assert read_corpus("a.wav")[0].text == "Hello!\nPlease turn on the kitchen light."
    assert json.loads(invoke("align a.wav -f json -o -"))["text"] == HELLO_TEXT
    expected = [("Ines", "Hello!"), ("Paul Roy", "Please turn on the kitchen light.")]
    assert [(segment.speaker, segment.text) for segment in recognizer.align("a.wav", labelled).sentences()] == expected
    for source, name in (("a.wav", "a.tsv"), ("a.wav", "a.eaf"), ("a.wav", "a.srt"), ("a.srt", "a.vtt")):
        invoke(f"align {source} -o {name}")
        assert [(segment.speaker, segment.text) for segment in read_corpus(name)] == expected


@pytest.mark.parametrize(
    ("delay", "tier_order"),
    [(1.2, "AB"), (1.2, "BA"), (0.0, "AB")],  # with no delay, neither speaks alone and only the order tells
)
def test_overlapping_tiers_are_aligned_on_their_own_channels(invoke, tmp_path, delay, tier_order):
    other_path, _, other_text = read_sample_rows("test")[0]
    samples = np.zeros((6 * 16000, 2))
    for channel, (path, start) in enumerate([(DATA / "hello.wav", 0), (other_path, int(16000 * delay))]):
        speech = read_audio(path, 16000)
        samples[start : start + len(speech), channel] = speech
    soundfile.write("pair.wav", samples + 0.03 * samples[:, ::-1], 16000)
    tiers = {"A": [(0, 4, HELLO_TEXT)], "B": [(delay, delay + 4, other_text)]}
    write_textgrid(tmp_path / "pair.TextGrid", {name: tiers[name] for name in tier_order}, end=6)
    assert {segment.speaker: segment.channel for segment in read_corpus("pair.wav")} == {"A": 1, "B": 2}

    invoke("align pair.wav -o aligned.TextGrid")
    aligned = openTextgrid("aligned.TextGrid", includeEmptyIntervals=False)
    words = [[word.label for word in aligned.getTier(f"{name} - words").entries] for name in "AB"]
    assert words == [HELLO_TEXT.split(), other_text.split()]

    soundfile.write("pair.wav", samples.sum(axis=1, keepdims=True) * [1, 0.8], 16000)
    assert [segment.channel for segment in read_corpus("pair.wav")] == [None, None]


def test_force_overrides_a_refusal(invoke, tmp_path):
    shutil.copy(DATA / "hello.wav", "a.wav")
    (tmp_path / "a.txt").write_text("close the bedroom window now")
    assert invoke("align a.wav -f ctm -o -") == ""
    assert len(invoke("align a.wav -f ctm -o - --force").splitlines()) == 5


def test_word_tiers_read_back_with_their_speakers_and_hide_no_transcript(invoke, tmp_path):
    invoke("align talk.tsv -o talk.TextGrid")
    phrases = [(phrase.start // 4, phrase.speaker, phrase.text) for phrase in read_corpus("talk.wav")]
    assert phrases == [(0, "anna", HELLO_TEXT), (1, "ben", HELLO_TEXT), (2, "ben", HELLO_TEXT)]
    (tmp_path / "talk.txt").write_text("typed")
    assert [utterance.text for utterance in read_corpus("talk.wav")] == ["typed"]
