"""ELAN files in the tier layouts that field linguists use, and tier selection."""

import random

import pytest
from conftest import DATA, run_cli
from corpus.sample_files import (
    GLOSSES,
    SENTENCES,
    TIER_TEXTS,
    WORDS,
    format_eaf,
    format_media_descriptor,
    write_files,
    write_textgrid,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import asr
from asr.annotations.elan import read_media_links
from asr.corpus import find_recordings, read_corpus
from asr.errors import InputError
from asr.scoring import score_files


def write_and_read_eaf(root, tiers, tier=None, **options):
    write_files(root, {"a.wav": None, "a.eaf": format_eaf(tiers, **options)})
    return [
        (utterance.start, utterance.end, utterance.text, utterance.speaker)
        for utterance in read_corpus(root, tier=tier)
    ]


TOOLBOX = "ref@A||ids\n tx@A|ref@A|speech|{}\n mb@A|tx@A|other|split\n ge@A|mb@A|other\n ft@A|ref@A|other"
FLEX = """interlinear-text-title-en||other
    GE_phrase-segnum-en||ids||PARTICIPANT="GE"
    GE_phrase-gls-en|GE_phrase-segnum-en|other
    GE_phrase-lit-en|GE_phrase-segnum-en|other
    GE_{}-txt-qaa-x-pos|GE_phrase-segnum-en|speech|{}"""


@pytest.mark.parametrize(
    ("tiers", "speaker"),
    [
        *((TOOLBOX.format(subdivision), "A") for subdivision in ("ref", "split", "timed", "unaligned")),
        (FLEX.format("phrase", "ref") + "\nGE_word-txt-xyz|GE_phrase-txt-qaa-x-pos|other|split", "GE"),
        (FLEX.format("word", "split"), "GE"),
        (
            'B_Transcription-txt-xyz||speech||PARTICIPANT="***"\n B_Translation-gls-en|B_Transcription-txt-xyz|other',
            "B",
        ),
        ("Transcription||speech\n Phrase Free Translation|Transcription|other", None),
        ("Maria||speech\n English|Maria|other", "Maria"),
        ('Maria||speech\n English|Maria|other||LINGUISTIC_TYPE_REF="text"', "Maria"),
        ("Segments||blank\n Traduction|Segments|other\n Texte|Segments|speech", None),
        ('S||ids||PARTICIPANT="Ana"\n traducción|S|other\n mixteco|S|speech', "Ana"),
        ("utterance||ids\n Перевод|utterance|other\n Текст|utterance|speech", None),
        ('ref||ids\n eng|ref|other||LINGUISTIC_TYPE_REF="translation"\n IPA@A|ref|speech', "A"),
        ('default||speech\n topic||other||LINGUISTIC_TYPE_REF="coded"', None),
        ("tx@MB||speech\n ref@B||ids\n tx@B|ref@B|blank\n English@B|ref@B|other", "MB"),
    ],
)
def test_transcription_tier_is_selected_in_any_element_order(tmp_path, caplog, tiers, speaker):
    for shuffle in (None, random.Random(1).shuffle, list.reverse):
        assert write_and_read_eaf(tmp_path, tiers, shuffle=shuffle) == [(*sentence, speaker) for sentence in SENTENCES]
    assert not caplog.messages


@pytest.mark.parametrize(
    "tiers",
    [
        "ref||ids\n French|ref|other\n Mboshi|ref|speech",
        "French||other\n Mboshi||speech",
        "ref||ids\n text French|ref|other\n text Mboshi|ref|speech",
        "French notes||other\n Mboshi notes||speech",
    ],
)
def test_ambiguous_tiers_raise_until_one_is_named(tmp_path, caplog, tiers):
    with pytest.raises(InputError, match=r"a\.eaf: .* --tier, from: .*French.*, .*Mboshi"):
        write_and_read_eaf(tmp_path, tiers)
    assert not caplog.messages
    assert [row[:3] for row in write_and_read_eaf(tmp_path, tiers, "mboshi")] == SENTENCES


@pytest.mark.parametrize(
    ("tier", "expected_speakers"),
    [("TX", "ABAB"), ("tx@b", "BB"), ("tx@A, tx@B", "ABAB"), ("cyr", "AA")],
)
def test_tier_option_selects_one_speaker_or_all(tmp_path, tier, expected_speakers):
    tiers = "tx@A||speech\n tx-cyr@A|tx@A|other\n tx@B||speech"
    assert "".join(row[3] for row in write_and_read_eaf(tmp_path, tiers, tier)) == expected_speakers
    with pytest.raises(InputError, match="no tier named 't'; give --tier one of: tx@A, tx@B, tx-cyr@A"):
        write_and_read_eaf(tmp_path, tiers, "t")


def test_named_textgrid_tier_takes_precedence_over_plain_text(tmp_path):
    write_textgrid(
        write_files(tmp_path, {"a.wav": None, "a.txt": "typed"}) / "a.TextGrid",
        {"French": GLOSSES, "anna": SENTENCES, "Mot": WORDS},
    )
    assert [utterance.text for utterance in read_corpus(tmp_path, tier="ANNA")] == TIER_TEXTS["speech"]
    with pytest.raises(InputError, match="one of: French, anna, Mot"):
        read_corpus(tmp_path, tier="ben")


def test_wer_scores_the_named_tier_against_a_hypothesis_that_lacks_it(tmp_path):
    write_files(tmp_path, {"ref/a.eaf": format_eaf(TOOLBOX.format("ref")), "hyp/a.eaf": format_eaf("phrases||other")})
    for reference, hypothesis in (("ref", "hyp"), ("ref/a.eaf", "hyp/a.eaf")):
        assert [
            score_files(tmp_path / reference, tmp_path / hypothesis, tier=tier).errors for tier in ("ft", None)
        ] == [0, 5]


@pytest.mark.parametrize("command", ["train -o m", "adapt -o m", "evaluate", "align -o out", "info", "wer c/a.eaf"])
def test_every_corpus_command_accepts_the_tier_option(tmp_path, command):
    name, *options = command.split()
    process = run_cli(
        name,
        "c",
        *options,
        "--tier",
        "nope",
        cwd=write_files(tmp_path, {"c/a.wav": None, "c/a.eaf": format_eaf("tx||speech")}),
    )
    assert process.returncode != 0
    assert process.stderr.strip().endswith("a.eaf: has no tier named 'nope'; give --tier one of: tx")


def test_sentences_that_end_in_numbers_are_not_labels(tmp_path):
    texts = TIER_TEXTS | {"speech": ["go to gate 1", "go to gate 2"]}
    assert [row[2] for row in write_and_read_eaf(tmp_path, "Al||speech\n French|Al|other", texts=texts)] == texts[
        "speech"
    ]


def test_saymore_ignore_marks_are_skipped(tmp_path):
    assert write_and_read_eaf(tmp_path, "Transcription||x", texts={"x": ["%ignore%", "yes"]}) == [(*SENTENCES[1], None)]


def test_audio_is_preferred_to_video_and_uses_its_own_time_origin(tmp_path):
    write_files(tmp_path, {"a.mp4": None})
    media = format_media_descriptor("file:///D:/a.mp4", origin=9000) + format_media_descriptor(
        "file:///D:/a.wav", origin=500
    )
    assert [row[:2] for row in write_and_read_eaf(tmp_path, "tx||speech", media=media)] == [(1.5, 3.5), (4.5, 5.5)]


@pytest.mark.parametrize(
    ("eaf", "audio", "url", "relative"),
    [
        ("story.eaf", "take 1.wav", "file:///D:/field/take 1.wav", ""),
        ("elan/story.eaf", "raw/day 1/é.wav", "file:///gone/x.wav", "../raw/day%201/%C3%A9.wav"),
        ("elan/story.eaf", "Audio/take.wav", "file:///D:\\field\\take.wav", "./take.wav"),
        ("elan/2019/story.eaf", "sound/old/take.flac", "https://example.org/take.wav", ""),
        ("elan/story.eaf", "sound/story.wav", "", ""),
        ("a.wav.annotations.eaf", "a.wav", "a.wav", ""),
    ],
)
def test_media_is_found_from_the_header(tmp_path, caplog, eaf, audio, url, relative):
    write_files(tmp_path, {audio: None, eaf: format_eaf("tx||speech", format_media_descriptor(url, relative))})
    for utterances in (read_corpus(tmp_path), find_recordings([tmp_path])):
        assert [(utterance.path, utterance.text) for utterance in utterances] == [
            (tmp_path / audio, text) for text in TIER_TEXTS["speech"]
        ]
    assert not caplog.messages


def test_elan_file_and_its_directory_give_the_same_utterances(tmp_path):
    write_files(
        tmp_path,
        {
            "x/take.wav": None,
            "elan/a.eaf": format_eaf("tx||speech", format_media_descriptor(f"file://{tmp_path}/x/take.wav")),
        },
    )
    assert read_corpus(tmp_path / "elan") == read_corpus(tmp_path / "elan/a.eaf") == read_corpus(tmp_path)
    (tmp_path / "x/take.wav").unlink()
    for path in ("elan", "elan/a.eaf"):
        with pytest.raises(InputError, match=r"a\.eaf.*; put "):
            read_corpus(tmp_path / path)


@pytest.mark.parametrize("url", ["https://example.org/a.wav", "file://server/a.wav", "file:////server/a.wav"])
def test_remote_media_urls_give_no_outside_paths(tmp_path, url):
    (link,) = read_media_links(
        write_files(tmp_path, {"a.eaf": format_eaf("tx||speech", format_media_descriptor(url, url))}) / "a.eaf"
    )
    assert link.absolute_paths == []
    assert all(tmp_path in path.parents for path in link.relative_paths)


def test_conflicting_version_is_skipped_with_a_warning(tmp_path, caplog):
    write_files(tmp_path, {"a old.eaf": format_eaf("tx||other", format_media_descriptor("a.wav"))})
    assert [row[:3] for row in write_and_read_eaf(tmp_path, "tx||speech")] == SENTENCES
    assert "a old.eaf: left out" in caplog.text


@pytest.mark.parametrize("layout", ["{0}/{1}.wav elan/{1}.eaf", "audio/{1}.wav {0}/{1}.eaf"])
def test_linked_eaf_files_respect_splits(tmp_path, layout):
    for split, key in (("train", "speech"), ("test", "other")):
        audio, eaf = layout.format(split, key).split()
        write_files(tmp_path, {audio: None, eaf: format_eaf(f"tx||{key}")})
    for split, key in (("train", "speech"), ("test", "other")):
        assert [utterance.text for utterance in read_corpus(tmp_path, split=split)] == TIER_TEXTS[key]


def test_reader_matches_pympi(tmp_path):
    document = pytest.importorskip("pympi").Eaf()
    document.add_linguistic_type("child", "Symbolic_Association", timealignable=False)
    document.add_tier("ref@A", part="Ana")
    document.add_tier("tx@A", "child", "ref@A")
    for index, (start, end, text) in enumerate(SENTENCES):
        document.add_annotation("ref@A", int(1000 * start), int(1000 * end), f"s{index}")
        document.add_ref_annotation("tx@A", "ref@A", int(1000 * start) + 1, text)
    document.to_file(write_files(tmp_path, {"a.wav": None}) / "a.eaf")
    expected = [(row[0] / 1000, row[1] / 1000, row[2]) for row in document.get_annotation_data_for_tier("tx@A")]
    assert (
        [(utterance.start, utterance.end, utterance.text) for utterance in read_corpus(tmp_path)]
        == expected
        == SENTENCES
    )


WORD = st.text("aŋé日<&\"'", min_size=1, max_size=4)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    sentences=st.lists(st.lists(WORD, min_size=1, max_size=4).map(" ".join), min_size=2, max_size=2),
    subdivision=st.sampled_from(["ref", "split", "timed", "unaligned"]),
    rng=st.randoms(),
)
def test_any_sentences_round_trip_through_any_subdivision(tmp_path_factory, sentences, subdivision, rng):
    options = {"texts": TIER_TEXTS | {"speech": sentences}, "shuffle": rng.shuffle}
    assert [
        row[2] for row in write_and_read_eaf(tmp_path_factory.mktemp("eaf"), TOOLBOX.format(subdivision), **options)
    ] == sentences


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    position=st.integers(0, 999),
    replacement=st.sampled_from(["", "a0", "a2", "t0", "t1", "t4", "-1", "1e999", "tx@A", '"']),
)
def test_corrupted_attribute_gives_utterances_or_an_error_naming_the_file(tmp_path_factory, position, replacement):
    fragments = format_eaf(TOOLBOX.format("unaligned"), format_media_descriptor("a.wav")).split('"')
    fragments[position % (len(fragments) // 2) * 2 + 1] = replacement
    root = write_files(tmp_path_factory.mktemp("eaf"), {"a.wav": None, "a.eaf": '"'.join(fragments)})
    try:
        assert all(utterance.start < utterance.end for utterance in read_corpus(root / "a.wav"))
    except InputError as error:
        assert str(root) in str(error)


def list_recognition_segments(path, tier=None):
    return [
        (utterance.start, utterance.end, utterance.text, utterance.speaker)
        for utterance in find_recordings([path], tier)
    ]


@pytest.mark.parametrize(
    ("tiers", "first_text"),
    [
        ("A||blank\n A français|A|blank\n gestures||blank", None),
        ("ref@A||ids\n ft@A|ref@A|other\n tx@A|ref@A|blank", None),
        ("ref@A||ids\n tx@A|ref@A|blank|split", None),  # it has no annotations at all
        ("ref@A||ids\n tx@A|ref@A|partial|split", "yes"),
        ("A||partial\n English||blank", "yes"),
    ],
)
def test_blank_segments_are_recognized_but_not_trained_on(tmp_path, tiers, first_text):
    write_files(tmp_path, {"a.wav": None, "a.eaf": format_eaf(tiers, texts=TIER_TEXTS | {"partial": ["yes", ""]})})
    for path in (tmp_path, tmp_path / "a.eaf"):
        assert list_recognition_segments(path) == [(*SENTENCES[0][:2], first_text, "A"), (*SENTENCES[1][:2], None, "A")]
        if first_text:
            assert [utterance.text for utterance in read_corpus(path)] == [first_text]
        else:
            with pytest.raises(InputError):
                read_corpus(path)


def test_textgrid_blanks_are_pauses_unless_a_single_tier_is_segmented(tmp_path, caplog):
    path, blanks = write_files(tmp_path, {"a.wav": None}) / "a.TextGrid", [(0, 1, ""), (1, 3, "")]
    write_textgrid(path, {"A": blanks, "notes": blanks})
    assert (
        list_recognition_segments(path)
        == list_recognition_segments(tmp_path)
        == [(0, 1, None, "A"), (1, 3, None, "A"), (3, 9, None, "A")]
    )
    write_textgrid(path, {"A": [(0, 1, ""), (1, 3, "x")], "B": blanks})
    assert list_recognition_segments(path) == [(1, 3, "x", "A")] and not caplog.messages
    write_textgrid(path, {"A": blanks, "B": blanks})
    assert list_recognition_segments(path) == [(None,) * 4] and "put a mark" in caplog.text


def test_info_reports_files_clips_and_tiers(tmp_path):
    (write_files(tmp_path, {"a.eaf": format_eaf(TOOLBOX.format("ref"))}) / "a.wav").symlink_to(DATA / "hello.wav")
    facts = asr.info(tmp_path, lexicon=DATA / "lexicon.txt", jobs=1).facts
    assert (facts["cut_from_files"], facts["recordings"], facts["tiers"]) == (1, 2, {"tx@A": 2})


@pytest.mark.parametrize("tiers", ["Maria||blank\n French|Maria|other", "French||other\n Maria||blank"])
def test_possible_translation_of_an_empty_tier_logs_a_warning(tmp_path, caplog, tiers):
    write_and_read_eaf(tmp_path, tiers)
    assert "took French for the speech, though Maria" in caplog.text
    assert list_recognition_segments(tmp_path, "maria") == [(start, end, None, "Maria") for start, end, _ in SENTENCES]
