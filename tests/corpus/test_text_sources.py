"""The files that `asr lm` and `--add-words` read."""

import gzip
import random
from xml.sax.saxutils import escape

import pympi
import pytest
from conftest import run_cli

from asr.corpus.text_sources import read_text_lines
from asr.errors import InputError
from asr.lexicon.additions import read_additions
from asr.lexicon.lift import parse_lift
from asr.lm.arpa import read_arpa
from asr.lm.kneser_ney import read_sentences

LIFT = """<?xml version="1.0"?>
<!-- exported -->
<lift version="0.13">
<entry><lexical-unit><form lang="x-fonipa"><text>kaːla</text></form><form lang="x"><text>kala</text></form>
  </lexical-unit>
  <sense><gloss lang="en"><text>fish</text></gloss>
  <example><form lang="x"><text>kala <span>ui</span></text></form>
  <translation><form lang="en"><text>a fish swims</text></form></translation></example></sense></entry>
<entry><lexical-unit><form lang="x"><text>tal</text></form></lexical-unit>
  <citation><form lang="x"><text>talo</text></form></citation></entry>
<entry><lexical-unit><form lang="x"><text>ssa</text></form></lexical-unit><trait name="morph-type" value="suffix"/>
  </entry>
<entry dateDeleted="2020-01-01"><lexical-unit><form lang="x"><text>vanha</text></form></lexical-unit></entry>
<entry><lexical-unit><form lang="x"><text>on a b</text></form></lexical-unit></entry>
</lift>
"""
SOURCES = {
    "plain.txt": "kala ui\nvesi\n",
    "labelled.txt": "Ines: kala (laughs) ui\nPaul: vesi [noise]\n",
    "a.srt": "1\n00:00:01,000 --> 00:00:02,000\n<i>kala</i>\nui\n\n2\n00:00:02,000 --> 00:00:03,000\nvesi\n",
    "a.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\nInes: kala ui\n\n00:02.000 --> 00:03.000\nPaul: vesi\n",
    "labels.txt": "0.5\t1.0\tkala ui\n1.0\t2.0\tvesi\n",
    "a.tsv": "path\tspeaker\ttext\na.wav\tInes\tkala ui\nb.wav\tPaul\tvesi\n",
    "a.csv": 'speaker;sentence\nInes;"kala; ui"\nPaul;vesi\n',
    "splits.csv": "path,text,split\na.wav,kala ui,train\nb.wav,vesi,train\nc.wav,tuli,test\n",
    "list.txt": "a.wav\tkala ui\nb.wav\tvesi\n",
    "metadata.csv": "a|Kala 1|kala ui\nb|Vesi|vesi\n",
    "a.jsonl": '{"audio_filepath": "a.wav", "text": "kala ui"}\n{"audio_filepath": "b.wav", "text": "vesi"}\n',
    "a.TextGrid": '"ooTextFile" "TextGrid" 0 2 <exists> 1 "IntervalTier" "text" 0 2 2 0 1 "kala ui" 1 2 "vesi"',
}
MARKUP = [
    '<?xml version="1.0"?>\n<TEI>kala</TEI>',
    "<!DOCTYPE html>\n<p>kala",
    "<words>\n<w>kala</w>\n</words>",
    '<doc id="1">\nkala',
    '[\n {"text": "kala"}\n]',
    "{\\rtf1 kala}",
    "\\data\\\nngram 1=1",
    "@UTF8\n@Begin\n*CHI:\tkala .",
    "[Script Info]\nTitle: kala",
    "talk 1 0.50 0.20 kala\n",
    "talk A ines 0.50 2.00 kala ui\n",
]


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_the_same_sentences(tmp_path, name):
    (tmp_path / name).write_text(SOURCES[name], "utf-8")
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(SOURCES[name].encode()))
    for path in (tmp_path / name, tmp_path / f"{name}.gz"):
        assert list(read_sentences([path], read_text_lines)) == [["kala", "ui"], ["vesi"]]


@pytest.mark.parametrize("text", ["<s> kala </s>", "<unk> kala", "[noise] kala", "{laugh} kala", "file, please\nkala"])
def test_plain_text_is_not_detected_as_markup(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert read_text_lines(tmp_path / "a.txt") == text.split("\n")


@pytest.mark.parametrize("text", MARKUP)
def test_unsupported_markup_is_rejected(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match="markup would be read as words"):
        read_text_lines(tmp_path / "a.txt")
    with pytest.raises(InputError, match="not a word list"):
        read_additions(tmp_path / "a.txt", ["a"])


def test_table_without_a_text_column_is_rejected(tmp_path):
    (tmp_path / "a.tsv").write_text("path\tspeaker\na.wav\tInes\n")
    with pytest.raises(InputError, match="no header with a text column"):
        read_text_lines(tmp_path / "a.tsv")


def test_split_argument_selects_manifest_rows(tmp_path):
    (tmp_path / "a.csv").write_text(SOURCES["splits.csv"])
    assert read_text_lines(tmp_path / "a.csv", split="test") == ["tuli"]


def test_lm_reads_the_tiers_of_an_elan_file_without_audio(tmp_path):
    document = pympi.Elan.Eaf()
    for tier, text in {"transcription": "kala ui", "translation": "a fish swims"}.items():
        document.add_tier(tier)
        document.add_annotation(tier, 0, 1000, text)
    source, output = tmp_path / "a.eaf", tmp_path / "a.arpa"
    document.to_file(str(source))
    assert read_text_lines(source) == ["kala ui"]
    process = run_cli("lm", source, "-o", output, "--held-out", source, "--tier", "translation")
    assert "of which 0 are unknown" in process.stdout
    assert set(read_arpa(output).words) == {"<s>", "</s>", "a", "fish", "swims"}


def test_lift_gives_headwords_and_examples(tmp_path):
    path = tmp_path / "a.lift"
    path.write_text(LIFT, "utf-8")
    assert read_additions(str(path), ["a", "b"]) == (["kala", "talo", "on a b"], {})
    assert read_text_lines(path) == ["kala", "talo", "on a b", "kala ui"]


def test_malformed_or_missing_lift_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_additions("missing.lift", [])
    with pytest.raises(InputError, match="line 4: is not a complete LIFT file"):
        parse_lift(LIFT[:100], "a.lift")
    with pytest.raises(InputError, match="has no headwords"):
        parse_lift("<lift/>", "a.lift")


def test_random_lift_headwords_round_trip():
    generator = random.Random(7)
    entry = '<entry><lexical-unit><form lang="x"><text>{}</text></form></lexical-unit></entry>'
    for _ in range(50):
        headwords = ["".join(generator.choices("aŋé'<&ʰ", k=4)) for _ in range(3)]
        entries = "".join(entry.format(escape(headword)) for headword in headwords)
        assert parse_lift(f"<lift>{entries}</lift>", "a.lift").headwords == headwords
