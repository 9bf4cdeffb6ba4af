"""`asr select`: active learning by lowest confidence."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, read_sample_rows, run_cli

import asr
from asr.annotations import Segment
from asr.corpus import Utterance, read_corpus
from asr.tasks.select import Draft, create_drafts, select_by_confidence


def create_draft(*confidences, duration=1.0):
    words = tuple(asr.Word("word", 0, 1, confidence, ()) for confidence in confidences)
    return Draft(Utterance(DATA, "draft"), Segment("", 0.0, duration, words))


def test_least_confident_drafts_are_chosen_within_the_budget():
    confident = create_draft(0.9)
    mixed = create_draft(0.1, 1.0, 1.0)
    uncertain = create_draft(0.4)
    long = create_draft(0.5, duration=3.0)
    drafts = [confident, mixed, long, uncertain]
    assert select_by_confidence(drafts, 5) == [uncertain, long, mixed]
    assert select_by_confidence(drafts, 3) == [uncertain, mixed, confident]
    assert select_by_confidence(drafts, 0.5) == []


@pytest.mark.parametrize("seed", range(5))
def test_long_recording_is_split_into_drafts_that_cover_every_word(seed):
    times = np.cumsum(np.random.default_rng(seed).exponential(0.3, (200, 2))).reshape(-1, 2)
    words = tuple(asr.Word(f"w{index}", start, end, 0.5, ()) for index, (start, end) in enumerate(times))
    result = asr.Result(words, times.max() + 1)
    drafts = list(create_drafts(Utterance(DATA, "talk", start=100.0), result))
    assert " ".join(draft.utterance.text for draft in drafts) == result.text
    for utterance, segment in drafts:
        assert utterance.start - 100.01 <= segment.words[0].start < segment.words[-1].end <= utterance.end - 99.99
        assert segment.duration <= 21


def test_select_writes_a_manifest_and_preserves_corrections(model_directory, tmp_path):
    manifest = tmp_path / "next/list.tsv"
    command = ["select", DATA / "audio", "-m", model_directory, "--minutes", 0.5, "-o", manifest]
    assert run_cli(*command).returncode == 0
    selected = read_corpus(manifest)
    assert 27 < sum(soundfile.info(utterance.path).duration for utterance in selected) <= 30.1
    transcripts = {path: text for path, _, text in read_sample_rows() + read_sample_rows("test")}
    references = [transcripts[utterance.path.resolve()] for utterance in selected]
    assert asr.wer(references, [utterance.text for utterance in selected]).rate < 0.15
    corrected = manifest.read_text().replace("please", "pleas")
    manifest.write_text(corrected)
    run_cli(*command)
    assert "pleas " in corrected
    assert corrected in [path.read_text() for path in manifest.parent.iterdir()]


def test_clip_is_recognized_without_the_rest_of_its_file(recognizer, tmp_path):
    samples, sample_rate = soundfile.read(DATA / "hello.wav")
    soundfile.write(tmp_path / "three.wav", np.tile(samples, 3), sample_rate)
    recording = Utterance(tmp_path / "three.wav", "three")
    duration = len(samples) / sample_rate
    results = recognizer.recognize_all([recording, replace(recording, start=duration, end=2 * duration)])
    assert [result.text for result in results] == [" ".join([HELLO_TEXT] * 3), HELLO_TEXT]
