"""Batch recognition gives the results of single recordings, in any order and on any number of cores."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import DATA

from asr.corpus import Utterance, read_corpus
from asr.decoder import batching
from asr.decoder.batching import BatchPlan

requires_fork = pytest.mark.skipif(
    sys.platform != "linux" or os.process_cpu_count() < 2, reason="needs Linux and two cores"
)


@pytest.mark.parametrize("seed", range(20))
def test_plan_covers_each_recording_once_and_groups_small_speakers(seed):
    rng = np.random.default_rng(seed)
    speakers = [rng.choice([None, *"abcdefg"]) for _ in range(rng.integers(60))]
    clips = [Utterance(DATA / "hello.wav", "", None, name, 0, rng.choice([0.5, 3, 70])) for name in speakers]
    plan = BatchPlan(clips, SimpleNamespace(adapts_to_speaker=True, is_batched=True), pool_speakers=True)
    assert list(plan.run_batches(lambda _, batch: batch, 2)) == list(range(len(clips)))
    for name in set(speakers) - {None}:
        indices = [index for index, speaker in enumerate(speakers) if speaker == name]
        assert plan.large_speakers.get(name) == indices or any(set(indices) <= set(batch) for batch in plan.batches)


def test_many_short_recordings_of_one_speaker_use_several_processes(recognizer):
    clips = [Utterance(DATA / "hello.wav", "", None, "anna", 0, 0.2)] * 500
    assert BatchPlan(clips, recognizer.model.acoustic.scorer, pool_speakers=True).process_count >= 2


def test_adaptation_is_the_same_in_a_batch_and_in_advance(recognizer, monkeypatch, tmp_path):
    recordings = [
        replace(utterance, speaker="ab"[index % 2])
        for index, utterance in enumerate(read_corpus(DATA / "test.tsv")[:10])
    ]
    recordings.insert(3, Utterance(tmp_path / "gone.wav", "gone.wav", speaker="a"))
    in_batch = list(recognizer.recognize_all(recordings))
    monkeypatch.setattr(batching, "_MAX_SMALL_SPEAKER_SECONDS", 0)
    in_advance = list(recognizer.recognize_all(recordings))
    assert "no such file" in str(in_batch.pop(3)) and "no such file" in str(in_advance.pop(3))
    assert (
        in_batch
        == in_advance
        != list(recognizer.recognize_all(replace(utterance, speaker=None) for utterance in recordings))
    )


def start_python(code, *arguments):
    """Run `code` in a subprocess, where no thread of the test runner prevents forking."""
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, text=True, start_new_session=True
    )


@requires_fork
def test_processes_match_a_single_thread(model_directory):
    code = """
import multiprocessing, pathlib, sys, asr, asr.corpus
recordings = asr.corpus.read_corpus(sys.argv[2]) * 2
recordings.insert(70, asr.corpus.Utterance(pathlib.Path("gone.wav"), "gone.wav"))
recordings = [asr.corpus.Utterance(utterance.path, utterance.name) for utterance in recordings]
serial, parallel = (asr.load(sys.argv[1], jobs=jobs).recognize_all(recordings) for jobs in (1, 2))
pairs = [(repr(a) == repr(b), len(multiprocessing.active_children())) for a, b in zip(serial, parallel, strict=True)]
print(*set(pairs), len(multiprocessing.active_children()))
"""
    assert start_python(code, model_directory, DATA / "train.tsv").communicate()[0] == "(True, 2) 0\n"


WORKER_SCRIPT = """
import logging, os, time
from asr.support.workers import WorkerPool
def sleep(_, seconds):
    logging.getLogger("asr.work").warning("slept %s", seconds)
    time.sleep(seconds)
    return os.getpid()
def map_sleep(durations):
    with WorkerPool(2) as pool:
        yield from pool.map_parallel(sleep, durations, max_processes=2)
"""


@requires_fork
def test_log_messages_keep_their_order_and_a_failed_fork_falls_back():
    code = """
logging.basicConfig(stream=open(1, "w", closefd=False), format="%(message)s")
print(len(set(map_sleep([0, 0.3, 0.01]))) > 1, flush=True)
logging.disable()
forks = iter([os.fork, lambda: os.close(-1)])
os.fork = lambda: next(forks)()
print(set(map_sleep([0] * 9)) == {os.getpid()})
"""
    assert (
        start_python(WORKER_SCRIPT + code).communicate(timeout=30)[0] == "slept 0\nslept 0.3\nslept 0.01\nTrue\nTrue\n"
    )


@requires_fork
@pytest.mark.parametrize("stop", [lambda pid: os.kill(pid, signal.SIGKILL), lambda pid: os.killpg(pid, signal.SIGINT)])
def test_no_worker_process_outlives_sigkill_or_sigint(stop):
    parent = start_python(WORKER_SCRIPT + "for _ in map_sleep([0, 0, 0] + [600] * 9): print(flush=True)")
    for _ in range(3):
        parent.stdout.readline()
    stop(parent.pid)
    assert (
        parent.communicate(timeout=30)[0] == ""
    )  # the pipe closes only when every process that inherited it has exited
