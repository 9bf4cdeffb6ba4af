"""Splits, channels, tiers and labels: which part of a corpus or of a recording each text belongs to."""

import json
import logging
import shutil

import pytest
from conftest import DATA, HELLO_TEXT, run_cli
from corpus.sample_files import GLOSSES, SENTENCES, WORDS, write_files, write_textgrid
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.corpus import find_recordings, read_corpus, write_manifest
from asr.errors import InputError


def read_joined_texts(path, **options):
    return "".join(utterance.text for utterance in read_corpus(path, **options))


def read_intervals(path):
    return [(utterance.start, utterance.end, utterance.text, utterance.speaker) for utterance in read_corpus(path)]


@pytest.mark.parametrize("name", ["all.tsv", "all.jsonl"])
@pytest.mark.parametrize(("heading", "labels"), [("split", "train,test,dev,"), ("Subset", ",Testing,validation,other")])
def test_split_column_separates_train_and_test_rows(tmp_path, name, heading, labels):
    rows = [
        {"path": f"{stem}.wav", "text": stem, heading: split}
        for stem, split in zip("abcd", labels.split(","), strict=True)
    ]
    table = "\n".join("\t".join(row) for row in [rows[0], *(row.values() for row in rows)])
    write_files(tmp_path, {name: table if name.endswith("tsv") else "\n".join(map(json.dumps, rows))})
    write_files(tmp_path, {f"takes/{stem}.wav": None for stem in "abcd"})
    for path in (tmp_path, tmp_path / name):
        split_texts = [read_joined_texts(path, split=split) for split in ("train", "test", "dev", None)]
        assert split_texts == ["a" if "train" in labels else "ad", "b", "c", "abcd"]
        assert [utterance.path.is_file() for utterance in find_recordings([path])] == [True] * 4


def test_train_only_manifest_is_a_test_set_only_when_named_directly(tmp_path):
    write_files(tmp_path, {"all.csv": "path,text,split\na.wav,a,train"})
    assert read_joined_texts(tmp_path / "all.csv", split="test") == "a"
    with pytest.raises(InputError, match="has no test rows, only train"):
        read_corpus(tmp_path, split="test")


def test_recognize_align_and_wer_agree_on_a_directory_with_splits(model_directory, tmp_path):
    for split in ("train", "test"):
        write_files(tmp_path, {f"c/{split}/{split}1.txt": HELLO_TEXT})
        shutil.copy(DATA / "hello.wav", tmp_path / f"c/{split}/{split}1.wav")
    for command in ("recognize c -o hyp", "align c -o grids"):
        assert run_cli(*command.split(), "-m", model_directory, cwd=tmp_path).returncode == 0
    assert sorted(path.stem for path in (tmp_path / "grids").iterdir()) == ["test1", "train1"]
    assert "0 errors in 7 words" in run_cli("wer", "c", "hyp", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "x c.wav\ny c.wav", "reco2file_and_channel": "x c A\ny c B"},
        {"wav.scp": "c c.wav", "segments": "x c 0 -1 0\ny c 0 -1.0 1"},
        {"wav.scp": "x /opt/sph2pipe -f wav -p -c 1 c.wav |\ny sph2pipe -c 2 c.wav | sox -t wav - -r 8k -t wav - |"},
        {"wav.scp": "x sox c.wav -t wav - remix 1 |\ny sox 'c.wav' -c 1 -t wav - remix 2 rate 16k|"},
        {"m.csv": "path,channel,text\nc.wav,A,a\nc.wav,B,b"},
        {"m.csv": "path,channel,text\nc.wav,0,a\nc.wav,1,b"},
        {"m.csv": "path,start,end,Channel,text\nc.wav,0,-1,1,a\nc.wav,0,-1,2,b"},
        {
            "m.json": "\n".join(
                json.dumps({"path": "c.wav", "channel_selector": index, "text": "ab"[index]}) for index in (0, 1)
            )
        },
    ],
)
def test_each_channel_gets_its_own_text(tmp_path, files):
    write_files(tmp_path, {"c.wav": None, "text": "x a\ny b"} | files)
    for utterances in (read_corpus(tmp_path), find_recordings([tmp_path])):
        assert [(utterance.audio.path.name, utterance.audio.channel, utterance.text) for utterance in utterances] == [
            ("c.wav", 1, "a"),
            ("c.wav", 2, "b"),
        ]
        assert utterances[0].name != utterances[1].name
    write_manifest(tmp_path / "again.tsv", utterances)
    assert [utterance.audio for utterance in read_corpus(tmp_path / "again.tsv")] == [
        utterance.audio for utterance in utterances
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "x flac -c -d -s c.flac |"},
        {"wav.scp": "x ffmpeg -v 0 -i c.flac -f wav -ar 16000 - |"},
        {"wav.scp": "x c.flac", "reco2file_and_channel": "x call B"},
        {"m.csv": "path,channel,text\nc.flac,radio one,a"},
    ],
)
def test_whole_file_is_read_when_no_channel_is_selected(tmp_path, files):
    write_files(tmp_path, {"c.flac": None, "text": "x a"} | files)
    assert [utterance.audio for utterance in read_corpus(tmp_path)] == [tmp_path / "c.flac"]


@pytest.mark.parametrize("command", ["sox c.wav -t wav - speed 0.9", "sph2pipe -t 1:2 c.sph", "sox a.wav b.wav -", "'"])
def test_wav_scp_command_that_alters_audio_is_rejected(tmp_path, command):
    with pytest.raises(InputError, match=r"wav\.scp, line 1: is a command"):
        read_corpus(write_files(tmp_path, {"wav.scp": f"x {command} |", "text": "x a"}))


@pytest.mark.parametrize("span", [",", "1,2"])
def test_two_texts_for_one_interval_get_distinct_names(tmp_path, span):
    write_files(tmp_path, {"a.wav": None, "m.csv": f"path,start,end,text\na.wav,{span},a\na.wav,{span},b"})
    assert read_joined_texts(tmp_path) == "ab"
    assert len({utterance.name for utterance in read_corpus(tmp_path)}) == 2


@pytest.mark.parametrize(
    ("tiers", "speaker", "warns"),
    [
        ({"French": GLOSSES, "Mot": WORDS, "transcription": SENTENCES}, None, False),
        ({"anna-translation": GLOSSES, "anna-tx": SENTENCES, "anna tones": [(1.2, 1.4, "H")]}, "anna", False),
        ({"Mot": WORDS, "anna": SENTENCES, "French": GLOSSES}, "anna", True),
    ],
)
def test_description_tiers_are_not_speakers(tmp_path, caplog, tiers, speaker, warns):
    write_textgrid(write_files(tmp_path, {"a.wav": None}) / "a.TextGrid", tiers)
    assert read_intervals(tmp_path) == [(*sentence, speaker) for sentence in SENTENCES]
    assert ("anna or French" in caplog.text) == warns


def test_speaker_tiers_may_alternate_or_overlap(tmp_path):
    write_textgrid(
        write_files(tmp_path, {"a.wav": None}) / "a.TextGrid",
        {"A": SENTENCES, "B": GLOSSES, "carl": [(3.0, 4.0, "no")]},
    )
    assert "".join(utterance.speaker[0] for utterance in read_corpus(tmp_path)) == "ABcAB"


def test_webmaus_word_tier_becomes_one_utterance(tmp_path):
    tiers = {"ORT-MAU": WORDS, "KAN-MAU": [(1, 2, "g U d")], "MAU": [(0, 1, "<p:>"), (1, 1.1, "g")]}
    write_textgrid(write_files(tmp_path, {"a.wav": None}) / "a.TextGrid", tiers)
    assert read_intervals(tmp_path) == [(None, None, "good morning yes", None)]


LABELS = st.lists(st.sampled_from(['"', "item [1]", "xmin = 2", "!", " 7 ", '"IntervalTier"', "é", "\n"]), max_size=4)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(label=LABELS.map("".join), start=st.sampled_from([6.25e-05, 0.5]), variant=st.sampled_from(["long", "short"]))
def test_textgrid_round_trips_any_label_and_time(tmp_path_factory, label, start, variant):
    root = write_files(tmp_path_factory.mktemp("grid"), {"a.wav": None})
    write_textgrid(root / "a.TextGrid", {"text": [(start, 2.0, f"x{label}y")]}, file_format=f"{variant}_textgrid")
    assert read_intervals(root) == [(start, 2.0, " ".join(f"x{label}y".split()), None)]


@pytest.mark.parametrize(
    "labels",
    [
        "1.000000\t3.000000\tgood morning\n4.0\t5.0\tyes\n",
        "1,0\t3,0\tgood morning\n\\\t0.0\t99.0\n3,5\t3,5\t\n4,0\t5,0\tyes",
    ],
)
def test_audacity_labels_segment_the_recording(tmp_path, labels):
    assert read_intervals(write_files(tmp_path, {"a.wav": None, "a.txt": labels})) == [
        (*sentence, None) for sentence in SENTENCES
    ]


@pytest.mark.parametrize("text", ["0.3 2.5 hello", "0 46797 she had", "1.0\t2.0\thi\n2.0\t3.0\tho\nand more"])
def test_other_timed_labels_are_rejected(tmp_path, text):
    with pytest.raises(InputError, match=r"a\.txt, line 1: holds labels with times"):
        read_corpus(write_files(tmp_path, {"a.wav": None, "a.txt": text}) / "a.wav")


def test_every_file_in_a_directory_is_returned_or_reported(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    shutil.copy(DATA / "hello.wav", tmp_path / "memo.0001")
    write_files(tmp_path, {"a.wav": None, "a.txt": "hi", "slides.pdf": "%PDF"})
    assert [utterance.path.name for utterance in find_recordings([tmp_path])] == ["a.wav", "memo.0001"]
    assert caplog.messages == [f"{tmp_path}: left out 1 with no audio: slides.pdf"]
