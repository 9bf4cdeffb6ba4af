"""Transcripts under other suffixes, in parallel directories, as subtitles, and in headerless listings."""

import pytest
from corpus.sample_files import SPECIAL_CHARACTER_TEXTS, write_files, write_textgrid
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.corpus import find_recordings, read_corpus
from asr.errors import InputError


def write_corpus(root, audio, *transcripts):
    """Write two recordings for each of two speakers. Only the first of the `transcripts` patterns has correct text."""
    for s in ("p1", "p2"):
        for n in ("a", "b"):
            write_files(root, {audio.format(s=s, n=n): None})
            write_files(
                root,
                {name.format(s=s, n=n): "wrong" if index else f"{s} {n}" for index, name in enumerate(transcripts)},
            )
    return root


def read_speakers_and_texts(root, **options):
    return [(utterance.speaker, utterance.text) for utterance in read_corpus(root, **options)]


EXPECTED = [("p1", "p1 a"), ("p1", "p1 b"), ("p2", "p2 a"), ("p2", "p2 b")]


@pytest.mark.parametrize(
    "patterns",
    [
        "{s}/{n}.wav {s}/{n}.trn",
        "{s}/{n}.wav {s}/{n}.wav.TRN {s}/{n}.json",
        "{s}/{n}.wav {s}/{n}.wrd {s}/{n}.phn",
        "{s}/{n}.wav {s}/{n}.normalized.txt {s}/{n}.original.txt",
        "{s}/{n}.1.wav {s}/{n}.1.mb.cleaned {s}/{n}.1.mb {s}/{n}.1.translation",
        "{s}/{n}.wav {s}/{n}.txt {s}/{n}.trn",
        "wav48/{s}/{n}.wav txt/{s}/{n}.txt",
        "wav48_silence_trimmed/{s}/{n}_mic1.flac txt/{s}/{n}.txt",
        "audio/{s}/{n}.wav transcripts/{s}/{n}.lab translations/{s}/{n}.txt",
        "{s}/audio/{n}.wav {s}/mboshi/{n}.mb",
        "{s}/{n}.wav {s}/transcripts/{n}.txt",
        "{s}/wav/{n}.wav {s}/{n}.txt",
    ],
)
def test_transcripts_are_found_under_any_suffix_or_in_a_parallel_directory(tmp_path, caplog, patterns):
    assert read_speakers_and_texts(write_corpus(tmp_path, *patterns.split())) == EXPECTED
    assert not [message for message in caplog.messages if "translation" not in message]


@pytest.mark.parametrize(
    ("patterns", "sources", "tier"),
    [
        ("{s}/{n}.wav {s}/{n}.mb {s}/{n}.fr.cleaned", r"\*.fr.cleaned, \*.mb", ".mb"),
        ("{s}/{n}.wav {s}/{n}.mb {s}/{n}.mb.v2", r"\*.mb, \*.mb.v2", ".mb"),
        ("wav/{s}/{n}.wav mboshi/{s}/{n}.txt french/{s}/{n}.txt", "french/, mboshi/", "mboshi"),
    ],
)
def test_several_transcript_sources_raise_until_one_is_named(tmp_path, patterns, sources, tier):
    with pytest.raises(InputError, match=f"several texts; name one with --tier: {sources}$"):
        read_corpus(write_corpus(tmp_path, *patterns.split()))
    assert read_speakers_and_texts(tmp_path, tier=tier) == EXPECTED
    assert len(find_recordings([tmp_path])) == 4


@pytest.mark.parametrize(("audio", "text"), [("wav/{}.wav", "txt/{}.txt"), ("{}.wav", "{}.trn")])
def test_unpaired_files_are_named_in_warnings(tmp_path, caplog, audio, text):
    write_files(
        tmp_path, {audio.format(n): None for n in ("a", "b", "mute")} | {text.format(n): n for n in ("a", "b", "lost")}
    )
    assert [utterance.text for utterance in read_corpus(tmp_path)] == ["a", "b"]
    assert [message.rpartition("/")[2].partition(".")[0] for message in caplog.messages] == ["mute", "lost"]


@pytest.mark.parametrize(
    "files",
    [
        {"wav/p1/a.wav": None, "txt/p2/a.txt": "another speaker's"},
        {"a.wav": None, "b.wav": None, "c.wav": None, "a.note": "only one has it"},
        {"a.wav": None, "a.imdi": "<?xml version='1.0'?><x/>", "a.pk": "\x01\x02"},
    ],
)
def test_unrelated_files_are_not_transcripts(tmp_path, files):
    with pytest.raises(InputError, match="no usable transcripts"):
        read_corpus(write_files(tmp_path, files))


def test_parallel_directories_respect_splits_and_may_hold_textgrids(tmp_path, caplog):
    for split in ("train", "test"):
        write_files(tmp_path, {f"audio/{split}/a.wav": None, f"grids/{split}/.keep": None})
        write_textgrid(tmp_path / f"grids/{split}/a.TextGrid", {"anna": [(1, 2, split)]})
    assert [read_speakers_and_texts(tmp_path, split=split) for split in ("train", "test")] == [
        [("anna", "train")],
        [("anna", "test")],
    ]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.wrd", "0 900 she\n900 1500 had\n"), ("a.wrd", "she 0.1 0.3\nhad 0.3 0.5\n"), ("a.trn", "she had (a)\n")],
)
def test_word_times_and_sclite_ids_are_removed(tmp_path, name, text):
    assert read_speakers_and_texts(write_files(tmp_path, {"a.wav": None, name: text}) / "a.wav") == [(None, "she had")]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    texts=st.lists(SPECIAL_CHARACTER_TEXTS.filter(lambda text: "{\\" not in text), min_size=1, max_size=4),
    variant=st.integers(0, 2),
)
def test_each_cue_is_an_utterance(tmp_path_factory, texts, variant):
    name, header, cue = [
        ("a.srt", "", "{n}\r\n01:00:0{n},000 --> 01:00:0{n},500\r\n<i>{t}</i>\r\n\r\n"),
        ("a.en.vtt", "WEBVTT\n\nNOTE hi\n\n", "01:00:0{n}.000 --> 01:00:0{n}.500 line:0\n<v Al>{t}\n\n"),
        ("subs/a.srt", "\ufeff", "{n}\n1:00:0{n},0 --> 1:00:0{n},5\n{t}\n"),
    ][variant]
    cues = "".join(cue.format(n=n, t=text.replace(" ", "\n", 1)) for n, text in enumerate(texts))
    root = write_files(tmp_path_factory.mktemp("cues"), {"a.wav": None, name: header + cues})
    expected = [(3600 + n, 3600.5 + n, text, "Al" if variant == 1 else None) for n, text in enumerate(texts)]
    assert [
        (utterance.start, utterance.end, utterance.text, utterance.speaker) for utterance in read_corpus(root)
    ] == expected
    assert [utterance.audio for utterance in find_recordings([root])] == [root / "a.wav"]


def test_quoted_listing_is_read_and_an_unknown_one_is_reported(tmp_path):
    assert read_speakers_and_texts(write_files(tmp_path, {"a.wav": None, "list.txt": '"a"|"say ""hi"""'})) == [
        (None, 'say "hi"')
    ]
    with pytest.raises(InputError, match=r"none of them pairs with list\.txt"):
        read_corpus(write_files(tmp_path, {"list.txt": "hi;a.wav"}))


def test_zero_length_and_malformed_cues_are_reported(tmp_path, caplog):
    cues = "1\n0:01,0 --> 0:02,0\nhi\n\n2\n0:03,0 --> 0:03,0\nho\n\n"
    assert read_speakers_and_texts(write_files(tmp_path, {"a.wav": None, "a.srt": cues})) == [(None, "hi")]
    assert "no length: 'ho' at 3 s" in caplog.text
    with pytest.raises(InputError, match=r"a\.srt, line 10: is not a cue's times"):
        read_corpus(write_files(tmp_path, {"a.srt": cues + "3\n0:04,0 -> 0:05,0\nlost\n"}))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    texts=st.lists(
        SPECIAL_CHARACTER_TEXTS.filter(lambda text: '""' not in text) | st.just("a, file, b"), min_size=1, max_size=3
    ),
    row=st.sampled_from(["{}.wav\t{}", "{}\t{}", "{}.wav|{}", "{}|{}"]),
    name=st.sampled_from(["list.txt", "text.tsv", "transcripts"]),
    directory=st.sampled_from(["", "wavs/", "anna/"]),
)
def test_listing_needs_no_header(tmp_path_factory, texts, row, name, directory):
    files = {f"{directory}take {n}.wav": None for n in range(len(texts))}
    rows = "".join(row.format(f"take {n}", text) + "\n" for n, text in enumerate(texts))
    root = write_files(tmp_path_factory.mktemp("list"), files | {name: rows})
    for path in (root, root / name):
        assert [(utterance.path, utterance.text) for utterance in read_corpus(path)] == [
            *zip(map(root.joinpath, files), texts, strict=True)
        ]


@pytest.mark.parametrize(
    "files",
    [
        {"data.csv": "path,text\na.wav,right", "output.txt": "a.wav\twrong"},
        {"data.csv": "path,text\na.wav,right", "a.srt": "0:01,0 --> 0:02,0\nwrong", "a.trn": "wrong"},
        {"a.txt": "right", "a.srt": "0:01,0 --> 0:02,0\nwrong", "output/a.txt": "wrong"},
        {"all.txt": "a right", "output/a.txt": "wrong"},
    ],
)
def test_possible_recognizer_output_has_the_lowest_precedence(tmp_path, files):
    assert read_speakers_and_texts(write_files(tmp_path, {"a.wav": None} | files)) == [(None, "right")]
