import random
from pathlib import Path

import pytest

from asr.annotations.parsing import ReadOptions, TextFile
from asr.annotations.subtitles import is_subtitles, read_subtitles
from asr.errors import InputError


def format_srt(payloads, durations=None):
    """Return SubRip text in which each cue starts when the previous one ends."""
    blocks = []
    start = 0
    for number, (payload, duration) in enumerate(zip(payloads, durations or [2] * len(payloads), strict=True), 1):
        blocks.append(f"{number}\n00:00:{start:06.3f} --> 00:00:{start + duration:06.3f}\n{payload}\n")
        start += duration
    return "\n".join(blocks).replace(".", ",")


def read_cues(text, name="a"):
    return read_subtitles(TextFile(Path(name), text), ReadOptions()).segments


def read_speech(text):
    return " ".join(cue.text for cue in read_cues(text) if cue.text)


def read_turns(text):
    return [(cue.speaker, cue.text) for cue in read_cues(text)]


@pytest.mark.parametrize(
    ("payloads", "expected"),
    [
        (["a b", "a b\nc", "c\nd e"], "a b c d e"),
        (["a", "a\nb", "a\nb\nc", "b\nc\nd"], "a b c d"),
        (["a", "a\nb", "b\nb", "b\nb", "b\nc"], "a b b b c"),
        (["a", "a\nb", "a\nb", "b\nc"], "a b c"),
        (["a", "a b", "a b c", "a b c\nd", "a b c\nd e"], "a b c d e"),
        (["u", "v", "w", "x", "y", "a", "a\nb", "b\nc", "c\nd"], "u v w x y a b c d"),
    ],
)
def test_roll_up_lines_count_once(payloads, expected):
    assert read_speech(format_srt(payloads)) == expected


@pytest.mark.parametrize(
    "payloads",
    [
        ["row", "row", "row", "row", "your boat"],
        ["hey\nho", "hey\nho", "hey\nho"],
        ["a\nb", "b\nc", "d\ne", "f\ng", "g\nh", "i\nj"],
        ["no", "no way", "no way out"],
    ],
)
def test_repeated_refrains_are_kept(payloads):
    assert read_speech(format_srt(payloads)).split() == " ".join(payloads).split()


@pytest.mark.parametrize("has_transitions", [False, True])
def test_random_roll_up_captions_recover_their_lines(has_transitions):
    generator = random.Random(3)
    for _ in range(100):
        lines = ["first", "second", "third", *generator.choices(["la la", "oh", "oh no"], k=6)]
        payloads = []
        durations = []
        for index, line in enumerate(lines):
            payloads += ["\n".join(lines[max(index - 1, 0) : index + 1])] + [line] * has_transitions
            durations += [2] + [0.01] * has_transitions
        assert read_speech(format_srt(payloads, durations)) == " ".join(lines)


def test_labels_name_speakers():
    payloads = ["Ines Roy: is it\nready", "or not", "Paul: he said: no", "- Ines Roy: why\n- Paul: rain", ">> oh"]
    assert read_turns(format_srt(payloads)) == [
        ("Ines Roy", "is it ready"),
        ("Ines Roy", "or not"),
        ("Paul", "he said: no"),
        (None, "why rain"),
        (None, ">> oh"),
    ]


def test_occasional_label_applies_to_one_cue():
    assert read_turns(format_srt(["Note: wet paint", "GUARD: Stop", "Why"])) == [
        (None, "Note: wet paint"),
        ("GUARD", "Stop"),
        (None, "Why"),
    ]


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ("<v\tAl  B>one", ("Al B", "one")),
        ("<v.loud.first\nAl &amp; Bo>one</v>", ("Al & Bo", "one")),
        ("<v Al>one</v> <v Bo>two", (None, "one two")),
        ("<ruby>one<rt>x</ruby> two", (None, "one two")),
        ("<ruby>on<rt.small>x\ny</rt>e<rt><i>z</i></rt></ruby>", (None, "one")),
        ("<ruby>one<rt>x", (None, "one")),
        ("<rt>one", (None, "one")),
        ("<lang\fen>o<00:00.500>ne</lang> <mark a b>two</mark>", (None, "one two")),
        ("one&nbsp;&lt;i&gt; 2 < 3", (None, "one <i> 2 < 3")),
        (" \none\n \ntwo", (None, "one two")),
    ],
)
def test_webvtt_markup_is_removed(payload, expected):
    assert read_turns(f"WEBVTT\n\n00:00.000 --> 00:01.000\n{payload}\n") == [expected]


def test_subrip_keeps_transcript_tags():
    assert read_speech(format_srt(['<font color="red">one</font> <unk><br/>two'])) == "one <unk> two"


def test_random_webvtt_layouts_give_the_same_cues():
    generator = random.Random(4)
    for _ in range(200):
        texts = generator.choices(["one", "7", "two three", "NOTE this", "1:23.456", "1 -> 2"], k=3)
        document = "WEBVTT title\nKind: captions\n\nSTYLE\n::cue { color: red }\n\n"
        for index, text in enumerate(texts):
            spaces = generator.choices(["", " ", "\t", "\f \t"], k=3)
            document += generator.choice(["", "NOTE a\n00:01.0 -> b\n\n"]) + generator.choice(
                ["", "intro\n", f"{index}\n"]
            )
            document += f"{spaces[0]}00:0{index}.000{spaces[1]}-->{spaces[2]}00:0{index}.500\tline:0\n{text}\n\n"
        assert [(cue.start, cue.end, cue.text) for cue in read_cues(document)] == [
            (n, n + 0.5, text) for n, text in enumerate(texts)
        ]


@pytest.mark.parametrize(
    ("valid", "malformed"),
    [
        ("0:00:01.000,0:00:02.000", "0:00:03.000 0:00:04.000"),
        ("0:00:01.000,0:00:02.000", "0:00:O3.000,0:00:04.000"),
        ("0:00:01.000,0:00:02.000", "0:00:03.000"),
        ("00:00:01,000 --> 00:00:02,000", "00:00:03,000 - 00:00:04,000"),
        ("00:00:01,000 --> 00:00:02,000", "00:00:03,000 --> 00:00:0x,000"),
        ("00:00:01,000 --> 00:00:02,000", "-00:00:03,000 --> 00:00:04,000"),
        ("00:00:01,000 --> 00:00:02,000", "00:00:03,000"),
        ("00:00:01,000 --> 00:00:02,000", "2"),
        ("[00:01.000 --> 00:02.000]", "[00:03.000 --> 00:04.000"),
    ],
)
def test_malformed_timing_names_its_line(valid, malformed):
    with pytest.raises(InputError, match="a, line 4: is not a cue's times"):
        read_cues(f"{valid}\none\n\n{malformed}\ntwo\n")


def test_malformed_first_timing_is_recognized_as_subtitles():
    text = "0:00:01.000;0:00:02.000\none\n"
    assert is_subtitles(TextFile(Path("a"), text))
    with pytest.raises(InputError, match=r"line 1: .* 0:00:01\.000,0:00:02\.500"):
        read_cues(text, "a.sbv")


def test_webvtt_text_outside_a_cue_is_rejected():
    with pytest.raises(InputError, match="line 6"):
        read_cues("WEBVTT\n\n00:00.000 --> 00:01.000\none\n\ntwo\n")
