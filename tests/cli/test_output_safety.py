"""No output overwrites a user's recordings or edits."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import DATA, HELLO_TEXT, read_sample_rows, run_cli, write_manifest

import asr
from asr.annotations import Segment
from asr.cli.commands import app
from asr.corpus import read_corpus
from asr.corpus import write_manifest as write_table
from asr.formats import FORMATS
from asr.formats.subtitles import format_vtt, srt
from asr.formats.suffixes import choose_format
from asr.hmm import HMM, Categorical
from asr.support.outputs import write_text


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def test_generated_file_is_replaced_and_edited_file_is_backed_up(tmp_path, caplog):
    path = tmp_path / "out.txt"
    write_text(path, "one")
    write_text(path, "two")
    assert (read_files(tmp_path), caplog.text) == ({"out.txt": b"two"}, "")
    for edit in ("too", "to"):
        mtime_ns = path.stat().st_mtime_ns
        path.write_text(edit)
        os.utime(path, ns=(mtime_ns, mtime_ns))  # as an editor might that keeps the time
        write_text(path, "two")
    assert read_files(tmp_path) == {"out.txt": b"two", "out.txt.~1~": b"too", "out.txt.~2~": b"to"}
    assert "out.txt.~2~" in caplog.text


def test_backup_follows_a_symlink_and_keeps_the_mode(tmp_path):
    (tmp_path / "notes").write_text("mine", "utf-16")
    (tmp_path / "notes").chmod(0o600)
    (tmp_path / "link").symlink_to("notes")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "notes.~1~").read_text("utf-16") == "mine"
    assert (tmp_path / "notes").read_text() == "new"
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_manifest_with_user_text_is_backed_up_even_if_generated(tmp_path):
    utterances = read_corpus(DATA / "test.tsv")
    for subset in (utterances, utterances, utterances[:1]):
        write_table(tmp_path / "list.tsv", subset)
    assert sorted(read_files(tmp_path)) == ["list.tsv", "list.tsv.~1~"]


@pytest.mark.parametrize("source", ["hello.wav", "audio/test-cori-03.ogg"])
def test_no_writer_replaces_a_recording_without_a_suffix(tmp_path, source):
    shutil.copy(DATA / source, path := tmp_path / "take")
    hmm = HMM([1.0], [[1.0]], Categorical([[1.0]]))
    for write in (lambda: write_text(path, "x"), lambda: write_table(path, []), lambda: hmm.save(path)):
        with pytest.raises(asr.InputError, match="recording"):
            write()
    assert read_files(tmp_path) == {"take": (DATA / source).read_bytes()}


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "c").mkdir()
    shutil.copy(DATA / "hello.wav", tmp_path / "c/a.wav")
    (tmp_path / "c/a.txt").write_text(HELLO_TEXT)
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "recognize c -o c/a.txt",
        "recognize c/a.wav -o c/a.txt",
        "recognize c -o to-text",
        "recognize c -o to-audio",
        "recognize d -o d/ours.csv",
        "recognize c -o k/text",
        "recognize c -o text.txt/below",
        "recognize gone.wav -o text.txt",
        "select c --minutes 1 -o d/ours.csv",
        "lm text.txt -o c/a.wav",
        "lm text.txt -o to-audio",
        "lm text.txt -o text.txt",
        "wer text.txt text.txt --html c/a.txt",
        "train c -o .",
    ],
)
def test_output_over_audio_inputs_or_corpus_files_is_refused(corpus, command):
    for name, text in {"d/ours.csv": "file,text\n../c/a.wav,hi", "k/wav.scp": "a a.wav", "k/text": "a hi"}.items():
        (corpus / name).parent.mkdir(exist_ok=True)
        (corpus / name).write_text(text)
    (corpus / "text.txt").write_text("turn on the light")
    (corpus / "to-text").symlink_to("c/a.txt")
    (corpus / "to-audio").symlink_to("c/a.wav")
    before = read_files(corpus)
    process = run_cli(*command.split(), cwd=corpus)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert read_files(corpus) == before


@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("align c -o out", "out/a.TextGrid"),
        ("align c -o c", "c/a.TextGrid"),
        ("recognize c -f srt -o c", "c/a.srt"),
        ("recognize c -f tsv -o c/results.tsv", "c/results.tsv"),
        ("select c --minutes 1 -o next.tsv", "next.tsv"),
    ],
)
def test_rerun_replaces_generated_output_and_backs_up_corrections(
    corpus, model_directory, monkeypatch, caplog, command, written
):
    arguments = [*command.split(), "-m", model_directory]
    monkeypatch.chdir(corpus)
    for _ in range(2):
        app(list(map(str, arguments)), standalone_mode=False)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    assert not list(corpus.rglob("*~"))
    corrected = (corpus / written).read_bytes().replace(b"kitchen", b"galley")
    (corpus / written).write_bytes(corrected)
    assert written in run_cli(*arguments, cwd=corpus).stderr
    assert b"galley" in corrected
    assert corrected in read_files(corpus).values()


def test_retraining_backs_up_edited_model_files(recognizer, tmp_path, caplog):
    other = asr.train(write_manifest(tmp_path / "few.tsv", read_sample_rows()[:3]))
    directory = tmp_path / "m"
    other.save(directory)
    recognizer.save(directory)
    assert not list(directory.glob("*~"))
    edited_texts = {
        name: (directory / name).read_text().replace("kitchen", "galley") for name in ("lexicon.txt", "lm.arpa")
    }
    for name, text in edited_texts.items():
        (directory / name).write_text(text)
    asr.load(directory).save(directory)
    other.save(directory)
    assert {path.name.removesuffix(".~1~"): path.read_text() for path in directory.glob("*~")} == edited_texts
    assert "lm.arpa.~1~" in caplog.text


def test_loaded_model_does_not_depend_on_its_directory(recognizer, tmp_path):
    recognizer.save(tmp_path / "m")
    before = read_files(tmp_path / "m")
    loaded = asr.load(tmp_path / "m")
    asr.train(write_manifest(tmp_path / "few.tsv", read_sample_rows()[:3])).save(tmp_path / "m")
    loaded.save(tmp_path / "copy")
    assert read_files(tmp_path / "copy") == before
    shutil.rmtree(tmp_path / "m")
    assert loaded.align(DATA / "hello.wav", HELLO_TEXT).text == HELLO_TEXT


def test_only_lm_may_replace_a_model_file(recognizer, tmp_path):
    recognizer.save(model := tmp_path / "m")
    (text := tmp_path / "text").write_text("hello light\n")
    before = {path: path.read_bytes() for path in model.iterdir()}
    for command, name in ((("lm", text), "model.json"), (("recognize", DATA / "hello.wav"), "lm.arpa")):
        assert "part of a model" in run_cli(*command, "-o", model / name).stderr
    assert before == {path: path.read_bytes() for path in model.iterdir()}
    assert run_cli("lm", text, "-o", model / "lm.arpa").returncode == 0
    assert asr.load(model).vocabulary.words == ["hello", "light"]


def test_generated_file_is_identified_by_content_and_path(tmp_path):
    write_text(tmp_path / "draft.txt", "yes")
    os.utime(tmp_path / "draft.txt", (0, 0))
    (tmp_path / "typed.txt").write_text("yes")
    for name in ("draft.txt", "typed.txt"):
        write_text(tmp_path / name, "no")
    assert read_files(tmp_path) == {"draft.txt": b"no", "typed.txt": b"no", "typed.txt.~1~": b"yes"}


@pytest.mark.parametrize(
    ("name", "requested", "expected"),
    [
        ("x.json", None, "json"),
        ("x.JSONL.gz", None, "json"),
        ("x.ctm", None, "ctm"),
        ("x.tsv", None, "tsv"),
        ("x.trn", None, "trn"),
        ("x.textgrid", None, "textgrid"),
        ("x.hyp", None, "text"),
        ("results-2.1", None, "text"),
        ("x.srt", "TEXT", "text"),
        ("x.csv", "tsv", "tsv"),
    ],
)
def test_suffix_selects_the_format_unless_one_is_requested(name, requested, expected):
    assert choose_format(requested, Path(name), FORMATS, "text") == expected


@pytest.mark.parametrize(
    "command",
    [
        "recognize c -o thesis.docx",
        "recognize c -f text -o thesis.docx",
        "recognize c -o thesis",
        "recognize c -o new.PDF",
        "recognize c -o new.csv",
        "recognize c -o new.ass",
        "align c -o new.xlsx",
        "align c -o new.txt",
        "select c --minutes 1 -o new.json",
        "lm c/a.txt -o new.docx",
        "wer c/a.txt c/a.txt --html new.pdf",
    ],
)
def test_unsupported_output_format_is_refused(corpus, monkeypatch, command):
    monkeypatch.chdir(corpus)
    for name in ("thesis.docx", "thesis"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("word/document.xml", "<document/>")
    before = read_files(corpus)
    with pytest.raises(asr.InputError, match=r"cannot write \.[a-z]+ files|other data"):
        app(command.split(), standalone_mode=False)
    assert read_files(corpus) == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_invalid_bytes_in_a_file_name_are_escaped_and_round_trip(tmp_path, model_directory):
    paths = [tmp_path / os.fsdecode(name) for name in (b"a\x1b[2J\xc2\x9b.wav", b"caf\xe9.wav")]
    for path in paths:
        shutil.copy(DATA / "hello.wav", path)
    (tmp_path / "broken\x1b[2J.wav").write_text("not audio")
    process = run_cli(
        "recognize", ".", "-m", model_directory, "-f", "json", cwd=tmp_path
    )  # decodes the output strictly
    assert [json.loads(line)["path"] for line in process.stdout.splitlines()] == [paths[0].name, "caf%E9.wav"]
    assert "broken%1B[2J.wav" in process.stderr
    assert not {"\x1b", "\x9b"} & set(process.stdout + process.stderr)

    run_cli("select", ".", "-m", model_directory, "--minutes", 1, "-o", "next.tsv", cwd=tmp_path)
    assert (tmp_path / "next.tsv").read_text("utf-8-sig").isascii()
    assert sorted(utterance.path for utterance in read_corpus(tmp_path / "next.tsv")) == paths


def test_control_characters_are_removed_from_subtitles():
    cue = Segment("\x1b[31mred\x1b[0m al\x07ert\x0cnow\x9b", 0, 1)
    assert [write([cue]).splitlines()[-2] for write in (srt, format_vtt)] == ["red alert now"] * 2
