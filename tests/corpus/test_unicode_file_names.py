"""Corpora whose lists and file systems spell one name in different Unicode normalization forms."""

import json
import shutil
import unicodedata

import pytest
import soundfile
from conftest import DATA

from asr.corpus import read_corpus

EAF = """<ANNOTATION_DOCUMENT>
<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///gone/tür.wav" RELATIVE_MEDIA_URL="../wav/josé/한글/tür.wav"/></HEADER>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="900"/></TIME_ORDER>
<TIER TIER_ID="text" LINGUISTIC_TYPE_REF="t"><ANNOTATION>
<ALIGNABLE_ANNOTATION ANNOTATION_ID="1" TIME_SLOT_REF1="a" TIME_SLOT_REF2="b">
<ANNOTATION_VALUE>hello</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""
AUDIO = "wav/josé/한글/tür.wav"
# For each layout: the path to read, the files in the form on disk, and the files in the other form.
LAYOUTS = {
    "tsv": ("list.tsv", {}, {"list.tsv": f"path\ttext\n{AUDIO}\thello\n"}),
    "headerless": ("list.tsv", {}, {"list.tsv": f"{AUDIO}\thello\n"}),
    "ljspeech": ("metadata.csv", {}, {"metadata.csv": "josé/한글/tür|hello|hello\n"}),
    "nemo": ("a.jsonl", {}, {"a.jsonl": json.dumps({"audio_filepath": AUDIO, "text": "hello"}, ensure_ascii=False)}),
    "kaldi paths": ("wav.scp", {}, {"wav.scp": f"a {AUDIO}\n", "text": "a hello\n"}),
    "kaldi ids": ("wav.scp", {"wav.scp": f"tür {AUDIO}\n"}, {"text": "tür hello\n"}),
    "kaldi segments": ("wav.scp", {"wav.scp": f"tür {AUDIO}\n"}, {"segments": "é tür 0 1\n", "text": "é hello\n"}),
    "sphinx paths": ("a.fileids", {}, {"a.fileids": "josé/한글/tür\n", "a.transcription": "hello (tür)\n"}),
    "sphinx ids": ("a.fileids", {"a.fileids": "josé/한글/tür\n"}, {"a.transcription": "hello (tür)\n"}),
    "parallel directory": (".", {}, {"txt/josé/한글/tür.txt": "hello\n"}),
    "elan": ("elan/story.eaf", {}, {"elan/story.eaf": EAF}),
}


def write_normalized_files(directory, files, form):
    for name, text in files.items():
        path = directory / unicodedata.normalize(form, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(unicodedata.normalize(form, text), "utf-8")


@pytest.mark.parametrize(("disk_form", "listed_form"), [("NFC", "NFD"), ("NFD", "NFC")])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_listed_file_is_found_in_either_normalization_form(tmp_path, caplog, layout, disk_form, listed_form):
    corpus, disk_files, listed_files = LAYOUTS[layout]
    audio_path = tmp_path / unicodedata.normalize(disk_form, AUDIO)
    audio_path.parent.mkdir(parents=True)
    shutil.copy(DATA / "hello.wav", audio_path)
    write_normalized_files(tmp_path, disk_files, disk_form)
    write_normalized_files(tmp_path, listed_files, listed_form)
    (utterance,) = read_corpus(tmp_path / corpus)
    assert utterance.path.samefile(audio_path)
    assert utterance.text == "hello"
    assert "left out" not in caplog.text


def test_exact_match_takes_precedence_and_accents_distinguish_names(tmp_path):
    names = ["\u00e9.wav", "e\u0301.wav", "\u00e8.wav"]
    for name in (*names[:2], "e.wav"):
        shutil.copy(DATA / "hello.wav", tmp_path / name)
    (tmp_path / "list.tsv").write_text("path\ttext\n" + "".join(f"{name}\thello\n" for name in names), "utf-8")
    assert [utterance.path.name for utterance in read_corpus(tmp_path / "list.tsv")] == names


@pytest.mark.parametrize(("disk_form", "listed_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_id_table_matches_audio_in_either_normalization_form(tmp_path, disk_form, listed_form):
    shutil.copy(DATA / "hello.wav", tmp_path / unicodedata.normalize(disk_form, "tür.wav"))
    write_normalized_files(tmp_path, {"all.txt": "tür hello\n"}, listed_form)
    assert [utterance.text for utterance in read_corpus(tmp_path)] == ["hello"]


@pytest.mark.parametrize(("disk_form", "listed_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_held_out_list_matches_audio_in_either_normalization_form(tmp_path, disk_form, listed_form):
    for word in ("tür", "zu"):
        (directory := tmp_path / unicodedata.normalize(disk_form, word)).mkdir()
        soundfile.write(directory / "a.wav", [0.1] * 8000, 16000)
    write_normalized_files(tmp_path, {"testing_list.txt": "tür/a.wav\n"}, listed_form)
    assert [utterance.text for utterance in read_corpus(tmp_path)] == ["zu"]
