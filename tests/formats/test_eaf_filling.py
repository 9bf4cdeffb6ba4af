"""Filling the empty segments of an ELAN file, and telling an untouched draft from a person's transcript."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, run_cli
from corpus.sample_files import TIER_TEXTS, format_eaf, format_media_descriptor, write_files
from hypothesis import given, settings
from hypothesis import strategies as st

import asr
from asr.annotations import Word
from asr.annotations.elan_marks import format_draft_mark
from asr.corpus import find_recordings, read_corpora, read_corpus
from asr.corpus.text_sources import read_text_lines
from asr.decoder.results import Result
from asr.formats.eaf_filling import fill_eaf
from asr.scoring import score_files
from asr.support.outputs import write_text

pympi = pytest.importorskip("pympi")

USER_TEXT = "Hello, please turn on the kitchen light!"


def write_story(directory):
    """Four segments by two speakers, as ELAN stores them: one typed, one empty and two with no annotation yet."""
    samples, rate = soundfile.read(DATA / "hello.wav")
    soundfile.write(directory / "story.wav", np.tile(np.pad(samples, (0, 4 * rate - len(samples))), 4), rate)
    eaf = pympi.Eaf(author="a linguist")
    eaf.remove_tier("default")
    eaf.add_linked_file("file:///C:/field/story.wav", "./story.wav", "audio/x-wav")
    eaf.add_linguistic_type("dependent", "Symbolic_Association", timealignable=False)
    for speaker, starts in (("A", (0, 8000)), ("B", (4000, 12000))):
        eaf.add_tier(f"ref@{speaker}", part=speaker)
        for name in ("tx", "ft"):
            eaf.add_tier(f"{name}@{speaker}", "dependent", f"ref@{speaker}", part=speaker)
        for start in starts:
            eaf.add_annotation(f"ref@{speaker}", start, start + 3500, f"story.{start // 4000:03}")
            eaf.add_ref_annotation(f"ft@{speaker}", f"ref@{speaker}", start, "bonjour à tous")
    eaf.add_ref_annotation("tx@A", "ref@A", 0, USER_TEXT)
    eaf.add_ref_annotation("tx@A", "ref@A", 8000, "")
    eaf.to_file(str(directory / "story.eaf"))
    return directory / "story.eaf"


def read_tiers(path):
    eaf = pympi.Eaf(str(path))
    return {
        name: sorted((start, text) for start, _, text, *_ in eaf.get_annotation_data_for_tier(name))
        for name in eaf.get_tier_names()
    }


def fill_with_texts(source, target, texts):
    """Fill `source` as if `texts` were recognized in its segments."""
    results = [Result(tuple(Word(word, 0, 1, 1, ()) for word in text.split()), 1) for text in texts]
    target.write_text(
        fill_eaf(source, list(zip(find_recordings(source), results, strict=True)), target.parent), "utf-8"
    )
    return target


def edit_in_elan(path, corrections=(), accepted=()):
    """Open and save `path` with another program, correcting some drafts and deleting the marks of others."""
    eaf = pympi.Eaf(str(path))
    for name in eaf.get_tier_names():
        annotations = eaf.tiers[name][1]
        for key, (parent, text, *rest) in list(annotations.items()):
            if "draft" not in name and text in corrections:
                annotations[key] = (parent, corrections[text], *rest)
            elif "draft" in name and text in map(format_draft_mark, accepted):
                del annotations[key]
    path.unlink()
    eaf.to_file(str(path))


def get_texts(utterances):
    return [utterance.text for utterance in utterances]


def test_recognize_returns_a_copy_with_only_the_empty_segments_filled(model_directory, tmp_path):
    story = write_story(tmp_path)
    assert run_cli("recognize", story, "-m", model_directory, "-o", tmp_path / "out/draft.eaf").returncode == 0
    mark = "unchecked aab15c8c"  # a literal, because files outlive releases
    assert read_tiers(tmp_path / "out/draft.eaf") == read_tiers(story) | {
        "tx@A": [(0, USER_TEXT), (8000, HELLO_TEXT)],
        "tx@B": [(4000, HELLO_TEXT), (12000, HELLO_TEXT)],
        "tx-draft@A": [(8000, mark)],
        "tx-draft@B": [(4000, mark), (12000, mark)],
    }
    root = ElementTree.parse(tmp_path / "out/draft.eaf").getroot()
    assert root.get("AUTHOR") == "a linguist"
    assert root.find("HEADER/MEDIA_DESCRIPTOR").get("RELATIVE_MEDIA_URL") == "../story.wav"

    write_text(tmp_path / "out/draft.eaf", "something else")
    assert USER_TEXT in (tmp_path / "out/draft.eaf.~1~").read_text("utf-8")


def test_only_corrected_or_accepted_drafts_are_trained_on_and_only_the_others_are_selected(
    recognizer, tmp_path, caplog
):
    draft = fill_with_texts(write_story(tmp_path), tmp_path / "draft.eaf", ["ignored", "wrong", "right", "unchecked"])
    assert get_texts(read_corpora([draft])) == [USER_TEXT]
    assert read_text_lines(draft) == [USER_TEXT]
    assert "left out 3 untouched drafts" in caplog.text

    edit_in_elan(draft, corrections={"wrong": "corrected"}, accepted={"right"})
    for corpus in (draft, tmp_path):  # the directory also has the file that was copied
        assert get_texts(read_corpora([corpus])) == [USER_TEXT, "corrected", "right"]
    assert [draft_row.utterance.start for draft_row in asr.select(draft, recognizer, minutes=1)] == [12]

    again = fill_with_texts(draft, tmp_path / "again.eaf", ["ignored", "ignored", "ignored", "better"])
    assert get_texts(read_corpus(again, include_drafts=True)) == [USER_TEXT, "corrected", "right", "better"]
    assert get_texts(read_corpus(again)) == [USER_TEXT, "corrected", "right"]

    edit_in_elan(again, accepted={"better"})
    with pytest.raises(asr.InputError, match="every segment has a transcript"):
        asr.select(again, recognizer, minutes=1)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    tiers=st.sampled_from(
        [
            "A||begun",
            "A||blank\n A français|A|blank",
            "ref@A||ids\n tx@A|ref@A|begun\n ft@A|ref@A|other",
            "ref@A||ids\n tx@A|ref@A|begun|split",
            'ref@A||ids\n tx@A|ref@A|begun|timed|LINGUISTIC_TYPE_REF="parts"',
            'ref@A||ids\n tx@A|ref@A|begun|unaligned|LINGUISTIC_TYPE_REF="inside"',
        ]
    ),
    text=st.lists(st.sampled_from(["a", "<b>", "é&", "日"]), min_size=1, max_size=3).map(" ".join),
    origin=st.sampled_from([0, 250]),
)
def test_any_tier_layout_is_filled_and_reads_back_as_drafts(tmp_path_factory, tiers, text, origin):
    source = format_eaf(
        tiers, format_media_descriptor("a.wav", origin=origin), TIER_TEXTS | {"begun": ["typed by hand", ""]}
    ).replace(
        "</ANNOTATION_DOCUMENT>",
        '<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="parts" CONSTRAINTS="Time_Subdivision"/>'
        '<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="inside" CONSTRAINTS="Included_In"/></ANNOTATION_DOCUMENT>',
    )
    root = write_files(tmp_path_factory.mktemp("eaf"), {"a.wav": None, "a.eaf": source})
    expected = [
        (segment.start, segment.end, segment.text or text, not segment.text)
        for segment in find_recordings(root / "a.eaf")
    ]
    fill_with_texts(root / "a.eaf", root / "a.eaf", ["an earlier draft"] * 2)
    fill_with_texts(root / "a.eaf", root / "a.eaf", [text] * 2)
    assert [
        (segment.start, segment.end, segment.text, segment.is_draft) for segment in find_recordings(root / "a.eaf")
    ] == expected


def test_a_new_elan_file_is_read_by_its_content_alone(model_directory, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    shutil.copy(DATA / "hello.wav", corpus)
    assert run_cli("recognize", corpus, "-m", model_directory, "-f", "eaf", "-o", corpus).returncode == 0
    copy = shutil.copytree(corpus, tmp_path / "copy", copy_function=shutil.copyfile)
    edit_in_elan(copy / "hello.eaf")  # saved with no change
    for directory in (corpus, copy):
        assert [recording.is_clip for recording in find_recordings(directory)] == [False]
        with pytest.raises(asr.InputError, match="only untouched drafts"):
            read_corpus(directory)

    (corpus / "hello.txt").write_text(USER_TEXT)
    assert get_texts(read_corpus(corpus)) == [USER_TEXT]

    path = copy / "hello.eaf"
    path.write_text(path.read_text("utf-8").replace(HELLO_TEXT, USER_TEXT, 1), "utf-8")
    assert [recording.is_clip for recording in find_recordings(copy)] == [True]
    assert get_texts(read_corpus(copy)) == [USER_TEXT]


def test_aligning_does_not_turn_drafts_into_transcripts(model_directory, tmp_path):
    draft = fill_with_texts(write_story(tmp_path), tmp_path / "draft.eaf", [HELLO_TEXT] * 4)
    for name in ("aligned.eaf", "aligned.tsv"):
        assert run_cli("align", draft, "-m", model_directory, "-o", tmp_path / name).returncode == 0
        assert get_texts(read_corpus(tmp_path / name)) == [USER_TEXT]
    assert len(read_corpus(tmp_path / "aligned.eaf", include_drafts=True)) == 4


def test_drafts_are_scored_as_a_hypothesis_and_left_out_of_a_reference(tmp_path):
    story = write_story(tmp_path)
    draft = fill_with_texts(story, tmp_path / "draft.eaf", ["ignored", "one", "two", "three"])
    (reference := tmp_path / "typed.txt").write_text(f"{USER_TEXT} one two three")
    assert score_files(reference, draft).errors == 0
    assert score_files(draft, reference).words == len(USER_TEXT.split())


def test_in_a_directory_the_latest_copy_replaces_earlier_ones(tmp_path, caplog):
    story = write_story(tmp_path)
    first = fill_with_texts(story, tmp_path / "z-first.eaf", ["ignored", "one", "two", "three"])
    edit_in_elan(first, corrections={"one": "corrected"})
    second = fill_with_texts(first, tmp_path / "a-second.eaf", ["ignored", "ignored", "two", "three"])
    edit_in_elan(second, corrections={USER_TEXT: "retyped", "corrected": "revised"})
    assert get_texts(read_corpus(tmp_path)) == ["retyped", "revised"]
    assert [(segment.eaf_path, segment.is_draft) for segment in find_recordings(tmp_path)] == [
        (second, is_draft) for is_draft in (False, False, True, True)
    ]
    assert "copy" not in caplog.text

    edit_in_elan(story, corrections={"": "typed in the original"})
    read_corpus(tmp_path)
    assert "1 of its typed segments, from 8 s, are not typed in that file" in caplog.text
