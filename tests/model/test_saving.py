"""Saving a model replaces its own files as one transaction, and touches nothing else."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import read_sample_rows, write_manifest

import asr
from asr.model import storage
from asr.model.storage import read_model, save_model
from asr.support.files import BUNDLED_MODEL_DIRECTORY

# Saves a model, and kills itself just before the given rename.
KILLED_SAVE = """
import os, signal, sys
from asr.model.storage import read_model, save_model

model, remaining, original = read_model(sys.argv[1]), int(sys.argv[3]), os.replace

def replace(*paths):
    global remaining
    remaining -= 1
    if not remaining:
        os.kill(os.getpid(), signal.SIGKILL)
    original(*paths)

os.replace = replace
save_model(model, sys.argv[2])
"""


@pytest.fixture
def directory(model_directory, tmp_path):
    return Path(shutil.copytree(model_directory, tmp_path / "model"))


@pytest.fixture(scope="module")
def other_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("other")
    asr.train(write_manifest(path / "few.tsv", read_sample_rows()[:3])).save(path / "model")
    return path / "model"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def get_fingerprint(model):
    """Return one value from each file of a model."""
    return model.history, model.acoustic.self_loops.tobytes(), model.lexicon.data, model.lm.data


def test_save_refuses_a_directory_that_is_not_a_model(recognizer, directory, tmp_path):
    (directory / "notes.txt").write_text("mine")
    (directory / "model.json").write_text('{"from": "another program"}')
    before = read_files(directory)
    for path in (directory, directory / "notes.txt", tmp_path):
        with pytest.raises(asr.InputError, match="not a model"):
            recognizer.save(path)
    assert read_files(directory) == before


def test_save_keeps_open_files_and_modes(recognizer, directory, monkeypatch):
    with (directory / "train.log").open("w") as log:
        for path in directory.iterdir():
            path.chmod(0o600)
        directory.chmod(0o700)
        monkeypatch.chdir(directory)
        save_model(replace(recognizer.model, guessed_lexicon=recognizer.model.read_lexicon()), ".")
        log.write("written after the save")
    assert (directory / "train.log").read_text() == "written after the save"
    assert (directory / "guessed.txt").exists()
    assert {path.stat().st_mode & 0o777 for path in directory.iterdir()} == {0o600}
    assert directory.stat().st_mode & 0o777 == 0o700


def test_save_removes_optional_files_that_the_new_model_lacks(recognizer, tmp_path):
    save_model(replace(recognizer.model, guessed_lexicon=recognizer.model.read_lexicon()), tmp_path)
    save_model(replace(recognizer.model, guessed_lexicon=None), tmp_path)
    assert sorted(read_files(tmp_path)) == ["acoustic.npz", "lexicon.txt", "lm.arpa", "model.json"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_save_leaves_no_compressed_language_model_to_fall_back_on(recognizer, directory, is_edited):
    (directory / "lm.arpa.xz").write_bytes(
        b"mine" if is_edited else (BUNDLED_MODEL_DIRECTORY / "lm.arpa.xz").read_bytes()
    )
    recognizer.save(directory)
    expected = {"lm.arpa.xz.~1~": b"mine"} if is_edited else {}
    assert {path.name: path.read_bytes() for path in directory.glob("*.xz*")} == expected


def test_concurrent_saves_and_loads_see_whole_models_and_keep_other_files(model_directory, other_directory, directory):
    (directory / "notes.txt").write_text("mine")
    inode = (directory / "notes.txt").stat().st_ino
    models = [read_model(model_directory), read_model(other_directory)]

    def save_and_load(index):
        save_model(models[index % 2], directory)
        return get_fingerprint(read_model(directory))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, range(16))) <= set(map(get_fingerprint, models))
    assert (directory / "notes.txt").stat().st_ino == inode
    assert not [*directory.glob(".*"), *directory.parent.glob(".*")]


def test_load_starts_again_if_a_save_overlaps_it(other_directory, directory, monkeypatch):
    other = read_model(other_directory)
    read_arrays = storage.read_arrays

    def save_and_read_arrays(path):
        monkeypatch.undo()
        save_model(other, directory)
        return read_arrays(path)

    monkeypatch.setattr(storage, "read_arrays", save_and_read_arrays)
    assert get_fingerprint(read_model(directory)) == get_fingerprint(other)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_failed_save_changes_nothing(recognizer, directory, monkeypatch, failure):
    def fail(*_):
        raise failure

    before = read_files(directory)
    monkeypatch.setattr(storage, "write_arpa", fail)
    for path in (directory, directory.with_name("new")):
        with pytest.raises((KeyboardInterrupt, asr.InputError)):
            recognizer.save(path)
    assert read_files(directory) == before
    assert list(directory.parent.iterdir()) == [directory]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize(("rename_number", "is_committed"), [(2, False), (5, True), (7, True)])
def test_killed_save_leaves_one_whole_model(recognizer, other_directory, directory, rename_number, is_committed):
    (directory / "lexicon.txt").write_text("typed T AY P T\n")
    expected = get_fingerprint(read_model(other_directory if is_committed else directory))
    command = [sys.executable, "-c", KILLED_SAVE, other_directory, directory, str(rename_number)]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert list(directory.glob(".*.part"))
    assert get_fingerprint(read_model(directory)) == expected

    (directory.parent / ".model.0123abcd.part").mkdir()
    recognizer.save(directory)
    assert not [*directory.glob(".*"), *directory.parent.glob(".*")]
    assert b"typed T AY P T\n" in read_files(directory).values()
