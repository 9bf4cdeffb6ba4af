"""Mutation fuzzing of a valid file in each format. Purely random text seldom gets past a reader's first line."""

import json

import pytest
from corpus.sample_files import FORMATTERS, write_files
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.corpus import read_corpus
from asr.errors import InputError
from asr.lexicon.dictionary import read_lexicon
from asr.lexicon.letter_table import read_letter_table
from asr.scoring import score_files

CUES = [(1, "go on"), (2, "café 7")]
TEXTGRID = '"ooTextFile"\n"TextGrid"\n0 3 <exists> 1\n"IntervalTier" "text" 0 3 2\n0 1.5 "go on"\n1.5 3 "stop"\n'
ROW = {"audio_filepath": "a.wav", "text": "go on", "offset": 0.5, "duration": 1, "channel_selector": 0}
KALDI = {
    "wav.scp": "a sox a.wav -t wav - remix 1 |\n",
    "text": "u go on\n",
    "segments": "u a 0.5 1.5 0\n",
    "reco2file_and_channel": "a a A\n",
}


def read_parent_corpus(path):
    return read_corpus(path.parent)


def score_against_itself(path):
    return score_files(path, path)


def read_letters(path):
    return read_letter_table(path, ["chax"])


SAMPLES = [
    (read_parent_corpus, "m.csv", 'path,start,end,channel,text\na.wav,0.5,1:01.5,A,"go, on"\n'),
    (read_parent_corpus, "m.jsonl", json.dumps(ROW)),
    (read_parent_corpus, "a.TextGrid", TEXTGRID),
    *((read_parent_corpus, name, text) for name, text in KALDI.items()),
    *(
        (read_parent_corpus, f"a.{suffix.removeprefix('labels.')}", FORMATTERS[suffix](CUES))
        for suffix in ("srt", "vtt", "labels.txt")
    ),
    *(
        (score_against_itself, f"a.{suffix}", FORMATTERS[suffix](CUES))
        for suffix in ("sbv", "tsv", "x.json", "vendor.json", "ctm", "stm")
    ),
    (score_against_itself, "a.trn", "{ go / went / @ } (uh) on (u1)\nstop (u2 -12)\n"),
    (read_lexicon, "htk", "GO [go] 0.5 g ow sp\nON [] sil\nGO(2) g ah sp # rare\n"),
    (read_lexicon, "ipa", "go\t/ˈɡoʊ/, /ɡə/\non\t/ɑːn/\n"),
    (read_lexicon, "columns", "phones\tword\tnote\nG OW1\tgo\t\n"),
    (read_letters, "table", "IPA,note,letter\na,,a\n/tʃ/,,ch\nk s,,x\n∅,,h\n"),
]
FRAGMENTS = [*'\n\t ,.:-"/#()[]{}|0²é', "", "-1", "1e999", "9" * 400, "nan", "null", "[]"]
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 4), st.sampled_from(FRAGMENTS)), min_size=1, max_size=3)


@pytest.mark.parametrize(("read", "name", "text"), SAMPLES, ids=[name for _, name, _ in SAMPLES])
def test_mutated_file_is_read_or_raises_a_one_line_error(tmp_path, read, name, text):
    assert read(write_files(tmp_path, {"a.wav": None} | (KALDI if name in KALDI else {name: text})) / name)

    @settings(derandomize=True, deadline=None, max_examples=25)
    @given(EDITS)
    def check_edits(edits):
        edited = text
        for offset, length, fragment in edits:
            offset %= len(edited) + 1
            edited = edited[:offset] + fragment + edited[offset + length :]
        try:
            read(write_files(tmp_path, {name: edited}) / name)
        except InputError as error:
            assert "\n" not in str(error) and str(tmp_path) in str(error)

    check_edits()
