"""Pairing of reference and hypothesis files by id or by line."""

import itertools
import json
import shutil
from pathlib import PurePosixPath

import pytest
from conftest import DATA, HELLO_TEXT
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.errors import InputError
from asr.scoring import score_files, wer

FORMATS = {
    "id text": ("", lambda path, text: f"{path.stem} {text}"),
    "trn": ("", lambda path, text: f"{text} ({path.stem})"),
    "tabbed": ("", lambda path, text: f"/home/{path}\t{text}"),
    "tsv": ("path\tspeaker\ttext\n", lambda path, text: f"{path}\ts\t{text}"),
    "csv": ("Results\nText;ID\n", lambda path, text: f'"{text}";{path.stem}'),
    "json": ("", lambda path, text: json.dumps({"path": f"./{path}", "words": [], "text": text})),
}


def format_file(format_name, texts):
    header, format_line = FORMATS[format_name]
    return header + "".join(format_line(PurePosixPath(path), text) + "\n" for path, text in texts.items())


def score_texts(directory, reference, hypothesis):
    (directory / "ref").write_bytes(reference.encode())
    (directory / "hyp").write_bytes(hypothesis.encode())
    return score_files(directory / "ref", directory / "hyp")


TEXTS = st.lists(st.sampled_from(["a", "file", "id", "text", "7", "it's", "да"]), max_size=4).map(" ".join)


@pytest.mark.parametrize(("reference_format", "hypothesis_format"), list(itertools.product(FORMATS, repeat=2)))
@settings(derandomize=True, deadline=None, max_examples=12)
@given(pairs=st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_any_two_formats_pair_by_id_in_any_order(tmp_path_factory, reference_format, hypothesis_format, pairs):
    references, hypotheses = ({f"wav/u{index}.wav": pair[side] for index, pair in enumerate(pairs)} for side in (0, 1))
    score = score_texts(
        tmp_path_factory.getbasetemp(),
        format_file(reference_format, references),
        format_file(hypothesis_format, dict(reversed(hypotheses.items()))),
    )
    assert score == wer(references.values(), hypotheses.values())


@pytest.mark.parametrize(
    ("reference", "hypothesis", "words", "errors"),
    [
        # plain text
        ("the cat sat\nhello world\n", "the cat\nhello word\n", 5, 2),
        ("a b\n\nc\n", "a b\nx\n\n\n\n", 3, 2),
        ("yes\nno\n", "no\nyes\n", 2, 2),
        ("1 2 3\n7 5 6\n", "1 2 3\n7 5\n", 6, 1),
        ("10 green bottles\n3rd street\n", "10 green bottles\nthird street\n", 5, 0),
        ("go on\t\nstop\t\n", "go\t\nstop\t\n", 3, 1),
        ("file\nkey, please\nx, y, z\n", "file\nkey please\nx y z\n", 6, 0),
        ("a b c", "", 3, 3),
        ("a b c", "a b\n0:05\nc\n", 3, 0),
        # ids
        ("u1 a b\nu2\n", "U2 x\n\nU1 a b\n", 2, 1),
        ("1 go on\n2 stop\n", "2 stop\n1 go\n", 3, 1),
        ("19-198-0001 go on\n", "19-198-0001 go\n", 2, 1),
        ("id text\nu1 go on\n", "name\ttext\nu1\tgo\n", 2, 1),
        ("x\tgo on\ny\tstop\n", "y stop\nx go\n", 3, 1),
        ("<s> go on </s> (an1)\n", ";; scores\ngo (an1 -1234)\n", 2, 1),
        ("path,text\nw/take (2).wav,go\n", "go (take (2))\n", 1, 0),
        ("path,text\nmy a.wav,go\nmy b.wav,on\n", "my b.wav\t\nmy a.wav\t\n", 2, 2),
        ("path,text\ns1/01.wav,go\ns2/01.wav,on\n", "C:\\d\\s2\\01.wav\ton\nC:\\d\\s1\\01.wav\tgo\n", 2, 0),
        ("path,text\na.wav,go\ns/a.wav,on\n", "/d/s/a.flac\ton\n/d/a.flac\tgo\n", 2, 0),
        ("k1 go\n", '// run 2\n{"id": "k1", "text": "go"}\n', 1, 0),
        ("id,path,text\nk1,a.wav,go\n", "k1 go\n", 1, 0),
        ("path,start,end,text\na.wav,0,1.5,go\n", "a.wav\tgo\n", 1, 0),
        ("id,ref,hyp\nk1,go on,go\n", "id,ref,hyp\nk1,go on,go\n", 2, 1),
        # a manifest against words alone, where a word is also a file's name
        ("path\ttext\nhello.wav\thello there\n", "hello there\n", 2, 0),
        ("path\ttext\nhello.wav\thello there\n", "hello hello there\n", 2, 0),
        ("path\ttext\nhello.wav\thello there\n", "\n", 2, 2),
        ("path\ttext\nyes.wav\tyes\nno.wav\tno\n", "yes\nyes\n", 2, 1),
    ],
)
def test_id_column_is_distinguished_from_plain_text(tmp_path, reference, hypothesis, words, errors):
    score = score_texts(tmp_path, reference, hypothesis)
    assert (score.words, score.errors) == (words, errors)


def test_summary_warns_about_possible_ids(tmp_path):
    assert "put a tab" in score_texts(tmp_path, "x go\ny stop\n", "x go\ny no\n").summary()
    assert score_texts(tmp_path, "x go\nx stop\n", "x go\nx no\n").note == "Paired by line."


@pytest.mark.parametrize(
    ("reference", "hypothesis", "message"),
    [
        ("u1 a\nu2 b\n", "u1 a\n", "hyp: no hypothesis for 'u2'"),
        ("u1 a\n", "u1 a\nu3 b\n", "no reference for 'u3'"),
        ("u1 a\nu2 b\n", "u3 a\nu4 b\n", "'u1', 'u2' and no reference for 'u3', 'u4'"),
        ("u1 a\nu2 b\n", "u1 a\nu2 b\nu1 c\n", "hyp, line 3: the id 'u1' is repeated from line 1"),
        ("s1/01.wav\ta\n", "s2/01.wav\ta\n", "ambiguous"),
        ("s1/01.wav\ta\ns2/01.wav\tb\n", "a (01)\n", "ambiguous"),
        ("u1 go\nu2 on\n", "go\non\n", "hyp: has no ids"),
        ("x go\ny stop\n", "y stop\nx go\n", "another order"),
        ("1 5 5\n2 7 7\n", "1 5 5\n2 7\n", "ids or speech"),
        ("a\nb\nc\n", "a\nb\n", "it has 2 and .* has 3"),
        ("a\nb\n", "", "hyp: is empty"),
        ("a (u1)\nb (u2)\nc\n", "a (u1)\n", "ref, line 3: does not end in"),
        ("u1,go on\n", "u1,no on\n", "without a header"),
        ("a.wav\ts\tgo\n", "a.wav\tgo\n", "line 1: has over two columns"),
        ("path\tspeaker\na.wav\ts\n", "a.wav\tgo\n", "no text column"),
        ("u1 a\n", '{"path": "u1", "text": "a"}\n{"path"\n', "line 2: is not one JSON object"),
        ("u1 a\n", '{"path": "u1", "text": null}\n', "line 1: has no text"),
    ],
)
def test_pairing_errors_name_the_cause(tmp_path, reference, hypothesis, message):
    with pytest.raises(InputError, match=message):
        score_texts(tmp_path, reference, hypothesis)


MALFORMED_FILES = st.lists(st.sampled_from([*'\n\t ,"()#/.12²a', "path", "text", "u1", ".wav", '{"id":', "}"])).map(
    "".join
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(reference=MALFORMED_FILES, hypothesis=MALFORMED_FILES)
def test_malformed_files_give_a_score_or_a_one_line_error(tmp_path_factory, reference, hypothesis):
    try:
        score = score_texts(tmp_path_factory.getbasetemp(), reference, hypothesis)
        assert score.substitutions + score.deletions <= score.words
    except InputError as error:
        assert "\n" not in str(error)


def test_quoted_tsv_pairs_by_id(tmp_path):
    score = score_texts(tmp_path, 'u1\ta "b"\nu2\tc\n', '"u2"\t"c"\n"u1"\t"a ""b"""\n')
    assert (score.words, score.errors, score.exact.rate) == (3, 0, 0)


def test_unclosed_brace_error_names_the_file(tmp_path):
    with pytest.raises(InputError, match=r"ref: .*no closing brace"):
        score_texts(tmp_path, "{ a / b (u1)\n", "a (u1)\n")


def test_a_corpus_directory_can_be_the_reference(tmp_path):
    shutil.copy(DATA / "hello.wav", tmp_path)
    (tmp_path / "hello.txt").write_text(HELLO_TEXT)
    (tmp_path / "hyp.trn").write_text("hello please turn on the light (hello)")
    score = score_files(tmp_path, tmp_path / "hyp.trn")
    assert (score.words, score.deletions, score.errors) == (7, 1, 1)
