import csv
import io
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.audio import Clip, probe_audio
from asr.corpus import Utterance, find_recordings, read_corpus, write_manifest
from asr.errors import InputError

DATA = Path(__file__).parents[2] / "data"


def write_and_read_manifest(directory, text, **options):
    (directory / "corpus.tsv").write_bytes(text.encode())
    return read_corpus(directory / "corpus.tsv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "path\tspeaker\ttext\nw/a.wav\ts1\tYes, go\nb c.wav\t\tno\n",
        "\ufeffText\tPATH \tSpeaker\r\nYes, go\t w/a.wav\ts1\r\n\r\n\t\t\r\nno\tb c.wav",
        'wav_filename,size,Transcript,Speaker ID,,\nw/a.wav,1,"Yes, go",s1,,\nb c.wav,2,no,,,\n',
        "Recordings\nMade in May, 2024;;\n;;\nfile;sentence;client_id\nw/a.wav;Yes, go;s1\nb c.wav;no;\n",
        '"path"\t"text"\t"speaker"\n"w/a.wav"\t"Yes, go"\t"s1"\n"b c.wav"\t"no"\t""\n',
        'path, text, speaker\nw/a.wav, "Yes, go", s1\n# later\npath, text, speaker\nb c.wav, no,\n',
        "file|words|path|text|speaker\nx|2|w/a.wav|Yes, go|s1\ny|1|b c.wav|no|\n",
    ],
)
def test_manifest_dialects_give_the_same_utterances(tmp_path, text):
    assert write_and_read_manifest(tmp_path, text) == [
        Utterance(tmp_path / "w/a.wav", "w/a.wav", "Yes, go", "s1"),
        Utterance(tmp_path / "b c.wav", "b c.wav", "no", None),
    ]


def test_tsv_quotes_are_part_of_the_text(tmp_path):
    texts = ['"Stop', 'now," he said', '"go"', ""]
    utterances = write_and_read_manifest(tmp_path, "path\ttext\n" + "".join(f"a.wav\t{text}\n" for text in texts))
    assert [utterance.text for utterance in utterances] == texts
    assert write_and_read_manifest(tmp_path, 'path\ttext\na.wav\t"say ""go"""')[0].text == 'say "go"'


def test_paths_may_be_absolute_or_use_backslashes_and_text_may_be_absent(tmp_path):
    assert write_and_read_manifest(tmp_path, "path\nw\\a.wav\n/x/b, c.wav\n", require_text=False) == [
        Utterance(tmp_path / "w/a.wav", "w\\a.wav"),
        Utterance(Path("/x/b, c.wav"), "/x/b, c.wav"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("a.wav hello\n", "no header"),
        ("path\ttext\n", "no recordings"),
        ("path\tspeaker\na.wav\ts\n", "line 1: .*no text column"),
        ("path\ttext\tText\na.wav\tx\ty\n", "line 1: two columns"),
        ("path\ttext\n\na.wav hello\n", "line 3: .*ends before its text"),
        ("path\ttext\n\thello\n", "line 2: the path is empty"),
        ("path\ttext\na.wav\thello\tthere\n", "line 2: has 3 cells"),
        ('path,text\na.wav,"two\nlines"\nb.wav,yes, go\n', "line 4: has 3 cells.*quotes"),
        ("path\ttext\tstart\na.wav\thi\tsoon\n", "line 2: 'soon' is not a time"),
        ("path\ttext\tstart\tend\na.wav\thi\t2\t1\n", "line 2: a.wav@2-1: is not a span"),
        ("a|one|one\nb two\n", r"line 2: is not id\|text"),
        ('path,text\na.wav,"open\nb.wav,go\n', "line 2: broken CSV"),
        ('path,text\na.wav,"open\nb.wav,shut"\n', "line 2: .*next row"),
    ],
)
def test_malformed_manifest_error_names_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        write_and_read_manifest(tmp_path, text)


CELLS = st.text("abé я,;|\"'#", max_size=8).map(str.strip)


@settings(derandomize=True, deadline=None)
@given(
    rows=st.lists(
        st.tuples(CELLS.map("{}.wav".format), CELLS, CELLS), min_size=1, max_size=4, unique_by=lambda row: row[0]
    ),
    columns=st.permutations(["path", "text", "speaker"]),
    separator=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_module_output_round_trips(tmp_path_factory, rows, columns, separator, quoting):
    file = io.StringIO()
    writer = csv.DictWriter(file, columns, delimiter=separator, quoting=quoting)
    writer.writeheader()
    writer.writerows({"path": path, "text": text, "speaker": speaker} for path, text, speaker in rows)
    utterances = write_and_read_manifest(tmp_path_factory.mktemp("example"), file.getvalue())
    assert [(utterance.name, utterance.text, utterance.speaker or "") for utterance in utterances] == rows


@pytest.mark.parametrize(
    "text",
    [
        "path\tstart\tend\ttext\na.wav\t61.5\t63\thi\n",
        "File;Start (s);End (s);Text\na.wav;61,5;63,0;hi\n",
        "path,begin time,end time,text\na.wav,1:01.5,00:01:03,hi\n",
        "path,offset,duration,text\na.wav,6.15E+01,1.5,hi\n",
    ],
)
def test_start_and_end_columns_define_a_clip(tmp_path, text):
    (utterance,) = write_and_read_manifest(tmp_path, text)
    assert (utterance.name, utterance.audio) == ("a.wav@61.5-63", Clip(tmp_path / "a.wav", 61.5, 63))


def simulate_excel_save(path):
    """Rewrite `path` as Excel does: it quotes cells that contain a comma or a quote, and reformats numbers."""
    rows = list(csv.reader(io.StringIO(path.read_text("utf-8-sig")), delimiter="\t"))
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "+", "-", "@"))]
    cells = [[str(int(cell)) if cell.isdigit() else cell.replace('"', '""') for cell in row] for row in rows]
    lines = ("\t".join(f'"{cell}"' if {*cell} & {*',"'} else cell for cell in row) + "\r\n" for row in cells)
    path.write_bytes("".join(lines).encode("utf-16"))


FORMULA_LIKE_CELLS = st.text("aя07 ,\"'=+-@#", max_size=6).map(str.strip)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(FORMULA_LIKE_CELLS, FORMULA_LIKE_CELLS, FORMULA_LIKE_CELLS, st.none() | st.floats(1e-6, 1e4)),
        min_size=1,
        max_size=4,
    )
)
def test_written_manifest_round_trips_through_a_spreadsheet(tmp_path_factory, rows):
    directory = tmp_path_factory.mktemp("example").resolve()
    utterances = [
        Utterance(
            directory / f"{stem}{index}.wav", f"{stem}{index}.wav", text, speaker or None, start, start and start + 1
        )
        for index, (stem, text, speaker, start) in enumerate(rows)
    ]
    write_manifest(directory / "out.tsv", utterances, {"confidence": [0.5] * len(rows)})
    assert read_corpus(directory / "out.tsv") == utterances
    simulate_excel_save(directory / "out.tsv")
    assert read_corpus(directory / "out.tsv") == utterances


def test_written_manifest_has_relative_paths(tmp_path):
    utterance = Utterance(tmp_path / "wav/a.wav", "a.wav", "two\nlines")
    write_manifest(tmp_path / "lists/next.tsv", [utterance, replace(utterance, text=None)], {"rank": [1, 2]})
    expected = "path\ttext\trank\n../wav/a.wav\ttwo lines\t1\n../wav/a.wav\t\t2\n"
    assert (tmp_path / "lists/next.tsv").read_text() == expected


def test_inputs_may_mix_files_directories_and_manifests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["d/z.WAV", "d/s/b.m4a", "d/a.flac", "d/._a.flac", "d/.hidden/c.wav", "d/notes.txt"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("d/s/loop").symlink_to(tmp_path / "d")
    Path("list.CSV").write_text("path\nx.wav\n")
    names = [recording.name for recording in find_recordings(["./missing.wav", "d", Path("list.CSV")])]
    assert names == ["./missing.wav", "d/a.flac", "d/s/b.m4a", "d/z.WAV", "x.wav"]


def test_empty_directory_and_untranscribed_file_raise_errors(tmp_path):
    with pytest.raises(InputError, match="no audio files"):
        find_recordings([tmp_path])
    with pytest.raises(InputError, match="no audio files"):
        read_corpus(tmp_path)
    with pytest.raises(InputError, match="is one recording"):
        read_corpus(DATA / "hello.wav")


def test_sample_corpus_is_small_consistent_and_has_unseen_test_sentences():
    train, test = read_corpus(DATA / "train.tsv"), read_corpus(DATA / "test.tsv")
    known = {line.split()[0] for line in (DATA / "lexicon.txt").read_text().splitlines()}
    assert {word for utterance in train for word in utterance.text.split()} == known
    assert {word for utterance in test for word in utterance.text.split()} <= known
    assert not {utterance.text for utterance in train} & {utterance.text for utterance in test}
    assert {probe_audio(utterance.path).sample_rate for utterance in train + test} == {16000}
    assert sum(path.stat().st_size for path in DATA.rglob("*") if path.is_file()) < 3_000_000
