"""One corpus written in every layout, and the splits and speakers that are inferred from directories."""

import csv
import json
import logging
from pathlib import Path

import numpy as np
import pytest
import soundfile
from corpus.sample_files import SPECIAL_CHARACTER_TEXTS, write_files, write_textgrid
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.corpus import find_recordings, read_corpus
from asr.errors import InputError

AN4 = Path(__file__).parents[3] / "shared/corpora/an4"
ROWS = [("11", "01", '"Stop," she said'), ("11", "02", "déjà vu"), ("22", "01", "да, file, нет")]


def format_lines(template, rows):
    return "".join(template.format(speaker=speaker, number=number, text=text) + "\n" for speaker, number, text in rows)


def write_audio_placeholders(root, template, rows):
    return write_files(root, dict.fromkeys(format_lines(template, rows).split()))


def write_txt_corpus(root, rows, suffix="txt"):
    return write_files(
        write_audio_placeholders(root, "{speaker}/{number}.wav", rows),
        {f"{speaker}/{number}.{suffix}": f"{text}\n" for speaker, number, text in rows},
    )


def write_lab_corpus(root, rows):
    return write_txt_corpus(root, rows, "LAB")


def write_textgrid_corpus(root, rows):
    write_audio_placeholders(root, "{speaker}/{number}.wav", rows)
    for speaker, number, text in rows:
        words = [(index, index + 1, word) for index, word in enumerate(text.replace("\\", r"\bs").split())]
        write_textgrid(root / speaker / f"{number}.TextGrid", {"words": words, "phones": [(0, 1, "AH")]}, 99)
    return root


def write_spreadsheet_corpus(root, rows):
    with (write_audio_placeholders(root, "{speaker}/{number}.wav", rows) / "Our recordings.csv").open(
        "w", encoding="utf-16", newline=""
    ) as file:
        table = [(f"{speaker}\\{number}.wav", speaker, text) for speaker, number, text in rows]
        csv.writer(file, delimiter=";").writerows([("File", "Speaker", "Transcript"), *table])
    return root


def write_common_voice_corpus(root, rows):
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\n"
    train = header + format_lines("{speaker}\t{speaker}_{number}.mp3\tf00\t{text}\t2", rows)
    others = {f"en/{name}.tsv": header + "x\tx.mp3\tf00\tno\t0\n" for name in ("test", "validated", "invalidated")}
    return write_files(
        write_audio_placeholders(root, "en/clips/{speaker}_{number}.mp3", rows),
        {"en/train.tsv": train, "en/clips/x.mp3": None, **others},
    )


def write_ljspeech_corpus(root, rows):
    for speaker in {row[0] for row in rows}:  # LJSpeech has one speaker in each directory
        write_files(
            root,
            {
                f"{speaker}/metadata.csv": format_lines(
                    "{number}|raw 1|{text} .", [row for row in rows if row[0] == speaker]
                )
            },
        )
    return write_audio_placeholders(root, "{speaker}/wavs/{number}.wav", rows)


def write_nemo_corpus(root, rows):
    records = [
        {"audio_filepath": f"{speaker}/{number}.wav", "duration": 1.5, "text": text, "speaker": int(speaker)}
        for speaker, number, text in rows
    ]
    return write_files(
        write_audio_placeholders(root, "{speaker}/{number}.wav", rows),
        {"manifest.json": "\n".join(map(json.dumps, records))},
    )


def write_kaldi_corpus(root, rows):
    templates = {
        "wav.scp": "{speaker}-{number} wav/{speaker}/{number}.wav",
        "text": "{speaker}-{number} {text}",
        "utt2spk": "{speaker}-{number}\t{speaker}",
    }
    return write_files(
        write_audio_placeholders(root, "wav/{speaker}/{number}.wav", rows),
        {f"data/train/{name}": format_lines(template, rows) for name, template in templates.items()},
    )


def write_librispeech_corpus(root, rows):
    for speaker in {row[0] for row in rows}:
        table = format_lines("{speaker}-7-{number} {text}", [row for row in rows if row[0] == speaker])
        write_files(root, {f"train-clean-5/{speaker}/7/{speaker}-7.trans.txt": table, "SPEAKERS.TXT": "; who reads"})
    return write_audio_placeholders(root, "train-clean-5/{speaker}/7/{speaker}-7-{number}.flac", rows)


def write_sphinx_corpus(root, rows):
    templates = {"fileids": "{speaker}/{number}", "transcription": "<s> {text} </s> ({number})"}
    return write_files(
        write_audio_placeholders(root, "wav/{speaker}/{number}.sph", rows),
        {f"etc/my_train.{name}": format_lines(template, rows) for name, template in templates.items()},
    )


LAYOUTS = [
    write_txt_corpus,
    write_lab_corpus,
    write_textgrid_corpus,
    write_spreadsheet_corpus,
    write_common_voice_corpus,
    write_ljspeech_corpus,
    write_nemo_corpus,
    write_kaldi_corpus,
    write_librispeech_corpus,
    write_sphinx_corpus,
]


def check_round_trip(layout, root, rows):
    utterances = read_corpus(layout(root, rows))
    assert [
        (utterance.speaker, utterance.path.stem[-2:], utterance.text.removesuffix(" .")) for utterance in utterances
    ] == rows
    assert all(utterance.audio.is_file() for utterance in utterances)
    assert (
        len({utterance.name for utterance in utterances})
        == len({utterance.path for utterance in utterances})
        == len(rows)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_utterances(tmp_path, caplog, layout):
    check_round_trip(layout, tmp_path, ROWS)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert [utterance.speaker for utterance in find_recordings([tmp_path])][:3] == ["11", "11", "22"]


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(derandomize=True, deadline=None, max_examples=15)
@given(texts=st.lists(SPECIAL_CHARACTER_TEXTS, min_size=1, max_size=4))
def test_any_text_round_trips_through_every_layout(tmp_path_factory, layout, texts):
    rows = [(f"{1 + index // 2}", f"0{index % 2}", text) for index, text in enumerate(texts)]
    check_round_trip(layout, tmp_path_factory.mktemp("corpus"), rows)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    name=st.sampled_from(
        ["m.json", "metadata.csv", "wav.scp", "segments", "x.fileids", "x.transcription", "a.TextGrid", "a.txt"]
    ),
    fragments=st.lists(st.sampled_from([*'\n |{}"():,a1', "-1", '"path"', '"text"', '"IntervalTier"', "item [", "="])),
)
def test_random_text_gives_utterances_or_an_error_naming_the_file(tmp_path_factory, name, fragments):
    files = {"wav.scp": "a a.wav", "text": "a hi", "x.fileids": "a", "x.transcription": "hi (a)", "a.wav": None}
    root = write_files(tmp_path_factory.mktemp("random"), files | {name: "".join(fragments)})
    try:
        assert read_corpus(root / ("a.wav" if name.startswith("a.") else name))
    except InputError as error:
        assert str(root) in str(error)


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        (write_common_voice_corpus, "en/train.tsv"),
        (write_kaldi_corpus, "data/train/text"),
        (write_sphinx_corpus, "etc/my_train.transcription"),
    ],
)
def test_listing_file_and_its_directory_give_the_same_utterances(tmp_path, layout, name):
    assert read_corpus(layout(tmp_path, ROWS)) == read_corpus(tmp_path / name) == find_recordings([tmp_path / name])


@pytest.mark.parametrize("layout", ["kaldi", "nemo", "long_textgrid", "short_textgrid"])
def test_long_recording_gives_the_same_clips_in_every_layout(tmp_path, layout):
    clips = [(0.5, 2.0, "good morning", "anna"), (1.75, 3.0, 'a "fine" day', "ben"), (4.0, 9.0, "yes", "anna")]
    write_files(tmp_path, {"talk.wav": None})
    if layout == "kaldi":
        templates = {"segments": "u{0} talk {0} {1}\n", "text": "u{0} {2}\n", "utt2spk": "u{0} {3}\n"}
        write_files(
            tmp_path, {name: "".join(template.format(*clip) for clip in clips) for name, template in templates.items()}
        )
        write_files(tmp_path, {"wav.scp": f"talk {tmp_path}/talk.wav"})
    elif layout == "nemo":
        keys = ("audio_filepath", "offset", "duration", "text", "speaker")
        records = (dict(zip(keys, ("talk.wav", start, end - start, *rest), strict=True)) for start, end, *rest in clips)
        write_files(tmp_path, {"talk.jsonl": "\n".join(map(json.dumps, records))})
    else:
        tiers = {name: [clip[:3] for clip in clips if clip[3] == name] for name in ("anna", "ben")}
        write_textgrid(tmp_path / "talk.TextGrid", tiers | {"notes": [(0, 1, "a door")]}, file_format=layout)
    for utterances in (read_corpus(tmp_path), find_recordings([tmp_path])):
        assert [
            (utterance.start, utterance.end, utterance.text, utterance.speaker) for utterance in utterances
        ] == clips
        assert {utterance.audio.path for utterance in utterances} == {tmp_path / "talk.wav"}
        assert len({utterance.name for utterance in utterances}) == 3


def test_wav_scp_command_is_never_run(tmp_path):
    write_files(tmp_path, {"wav.scp": f"a touch {tmp_path}/ran |\n", "text": "a hi\n"})
    with pytest.raises(InputError, match=r"wav\.scp, line 1: is a command"):
        read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()


def build_sidecar_pairs(*stems):
    return {name: text for stem in stems for name, text in ((f"{stem}.wav", None), (f"{stem}.txt", stem[-1]))}


@pytest.mark.parametrize(
    "files",
    [
        build_sidecar_pairs("train/s1/a", "test/s2/b", "dev/s3/c"),
        build_sidecar_pairs("val/a", "more/test-other/b") | {"more/train/.keep": None},
        build_sidecar_pairs("a", "TEST/b") | {"s1/.keep": None},
        {"train.tsv": "path\ttext\na.wav\ta", "test.csv": "path,text\nb.wav,b", "all.tsv": "path\ttext\nb.wav\tb"},
        {"metadata.csv": "file_name,text\ndata/train/a.wav,a\ndata/test/b.wav,b"},
    ],
)
def test_train_and_test_splits_are_disjoint(tmp_path, caplog, files):
    caplog.set_level(logging.INFO)
    write_files(tmp_path, files)
    assert [[utterance.text for utterance in read_corpus(tmp_path, split=split)] for split in ("train", "test")] == [
        ["a"],
        ["b"],
    ]
    assert "using the train part" in caplog.text
    assert "using the test part" in caplog.text


@pytest.mark.parametrize(
    ("files", "split", "message"),
    [
        (build_sidecar_pairs("train/a"), "test", "no test part, only train"),
        (build_sidecar_pairs("test/a", "dev/b"), "train", "no train part"),
        (dict.fromkeys(["all.csv", "test.csv"], "path,text\na.wav,a"), "train", "no train part"),
        (dict.fromkeys(["one.csv", "two.csv"], "path,text\na.wav,a"), "train", r"several lists .*one.csv, two.csv"),
        (dict.fromkeys(["s1/01.wav", "s2/01.wav"]), "train", "no usable transcripts"),
        ({"x.fileids": "s1/01\ns2/01", "x.transcription": "hi (01)"}, "train", "several recordings have the id 01"),
        ({"wav.scp": "a a.wav\na b.wav"}, "train", "line 2: a is also on line 1"),
    ],
)
def test_missing_or_ambiguous_input_raises_an_error(tmp_path, files, split, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write_files(tmp_path, files), split=split)


@pytest.mark.parametrize(
    "files",
    [
        build_sidecar_pairs("a") | {"mute.wav": None, "orphan.txt": "hi", "README.txt": "about"},
        {"a.wav": None, "mute.wav": None, "1-2.trans.txt": "a a\norphan hi"},
        {"wav.scp": "a a.wav\nmute mute.wav", "text": "a a\norphan hi"},
        {"x.fileids": "a\nmute", "x.transcription": "a (a)\nhi (orphan)"},
    ],
)
def test_unpaired_audio_and_transcripts_are_named_in_warnings(tmp_path, caplog, files):
    assert [utterance.text for utterance in read_corpus(write_files(tmp_path, files))] == ["a"]
    assert sorted(Path(message.rpartition(": ")[2]).stem for message in caplog.messages) == ["mute", "orphan"]


def test_malformed_transcript_does_not_affect_other_files(tmp_path, caplog):
    write_files(
        tmp_path,
        build_sidecar_pairs("a") | {"b.wav": None, "b.lab": "0 100 sil\n100 900 aa", "c.wav": None, "c.TextGrid": "?"},
    )
    assert [utterance.text for utterance in read_corpus(tmp_path)] == ["a"]
    assert [record.levelname for record in caplog.records] == ["ERROR", "ERROR"]
    assert len(find_recordings([tmp_path])) == 3


def test_sidecars_take_precedence_over_recognizer_output(tmp_path):
    write_files(tmp_path, build_sidecar_pairs("a") | {"results.tsv": "path\ttext\na.wav\twrong"})
    assert read_corpus(tmp_path) == read_corpus(tmp_path / "a.wav")
    assert read_corpus(tmp_path)[0].text == "a"


def test_find_recordings_returns_all_audio_with_only_explicit_speakers(tmp_path):
    write_files(tmp_path, dict.fromkeys(["new/b.wav", "test/c.wav", "train/a.wav"]))
    write_files(tmp_path, {"train.tsv": "path\tspeaker\ttext\ntrain/a.wav\tanna\thi\ngone.wav\tanna\tho"})
    recordings = [
        (Path(utterance.name).relative_to(tmp_path).as_posix(), utterance.speaker)
        for utterance in find_recordings([tmp_path])
    ]
    assert recordings == [("new/b.wav", None), ("test/c.wav", None), ("train/a.wav", "anna")]


def write_silence(root, names, seconds):
    for name in names:
        (root / name).parent.mkdir(exist_ok=True)
        soundfile.write(root / name, np.zeros(8000 * seconds), 8000)
    return root


def test_word_directory_names_become_transcripts(tmp_path):
    names = ["no/ab_nohash_0.wav", "no/cd_nohash_0.wav", "yes/1.wav", "_background_noise_/hum.wav"]
    write_files(write_silence(tmp_path, names, 1), {"testing_list.txt": names[1], "README.md": "about"})
    assert [(utterance.text, utterance.speaker) for utterance in read_corpus(tmp_path)] == [("no", "ab"), ("yes", None)]
    assert [(utterance.text, utterance.speaker) for utterance in read_corpus(tmp_path, split="test")] == [("no", "cd")]


@pytest.mark.parametrize(
    ("directories", "seconds"), [("s1 s2", 1), ("anna ben", 4), ("anna", 1), ("speakerA speakerB", 1)]
)
def test_speaker_directory_names_do_not_become_transcripts(tmp_path, directories, seconds):
    with pytest.raises(InputError, match="no usable transcripts"):
        read_corpus(write_silence(tmp_path, [f"{directory}/1.wav" for directory in directories.split()], seconds))


@pytest.mark.skipif(not AN4.exists(), reason="needs the AN4 corpus")
def test_an4_is_read_unmodified():
    train, test = read_corpus(AN4), read_corpus(AN4, split="test")
    assert (len(train), len({utterance.speaker for utterance in train}), train[0].text) == (948, 74, "YES")
    assert sum(len(utterance.text.split()) for utterance in test) == 773
    assert all(utterance.path.is_file() for utterance in train + test)
