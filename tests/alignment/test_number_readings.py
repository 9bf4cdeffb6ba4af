"""Numbers typed in digits are aligned, and trained on, as they were spoken."""

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, read_sample_rows, write_manifest

import asr
from asr.acoustic.graph import build_alignment_graph
from asr.acoustic.transcripts import IndexedTranscripts
from asr.acoustic.word_graph import build_word_graph
from asr.audio import read_audio
from asr.corpus import read_corpus
from asr.lexicon.transcript import parse_transcript, tokenize_with_readings
from asr.training.data.spoken_numbers import spell_numbers
from asr.training.data.vocabulary import build_vocabulary, get_texts

RATE = 16_000
DIGIT_NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def convert_to_digits(text):
    """Return "number 760" for "number seven six zero"."""
    marked = " ".join(f"<{DIGIT_NAMES.index(word)}>" if word in DIGIT_NAMES else word for word in text.split())
    return marked.replace("> <", "").replace("<", "").replace(">", "")


DIGIT_STRING_ROWS = [row for row in read_sample_rows() if len(convert_to_digits(row[2]).split()) < len(row[2].split())]


@pytest.fixture(scope="module")
def english():
    return asr.load()


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("7604", "seven six oh four"),
        ("7604", "seventy six oh four"),
        ("7604", "seven thousand six hundred and four"),
        ("105", "a hundred and five"),
        ("May 5", "the fifth"),
        ("5th May", "the fifth of"),
        ("$2.50", "two fifty"),
        ("$5 million", "five million dollars"),
        ("9:45", "quarter to ten"),
        ("1/2", "a half"),
    ],
)
def test_a_number_has_its_usual_readings(english, text, spoken):
    (slot,) = tokenize_with_readings(text, english.aligner.pronouncer.lexicon)[1].values()
    assert tuple(spoken.split()) in slot


def test_alignment_selects_the_reading_and_sentences_keep_the_digits(english):
    assert len(DIGIT_STRING_ROWS) >= 6
    for path, _, text in DIGIT_STRING_ROWS[:6]:
        result = english.align(path, f"{convert_to_digits(text)}.")
        assert result.text == text
        assert [sentence.text for sentence in result.sentences()] == [f"{convert_to_digits(text)}."]


def test_long_recording_of_digit_strings_is_aligned(english):
    rows = (DIGIT_STRING_ROWS * 5)[:30]
    samples = np.concatenate([read_audio(path, RATE) for path, _, _ in rows])
    lines = [convert_to_digits(text) for _, _, text in rows]
    result = english.align((samples, RATE), "\n".join(lines))
    assert result.seconds > 60
    assert result.text == " ".join(text for _, _, text in rows)
    assert [sentence.text for sentence in result.sentences()] == lines


def test_each_token_is_a_slice_of_the_typed_text(english):
    text = "“$5 million,” 1/2 on May 5."
    (tokens,) = english.align(DATA / "hello.wav", text, force=True).passages
    assert [token.text for token in tokens] == ["“$5 million,” ", "1/2 ", "on ", "May ", "5."]


def test_a_word_graph_without_alternatives_equals_the_training_graph(recognizer):
    acoustic = recognizer.model.acoustic
    lexicon = recognizer.model.read_lexicon()
    words = [*HELLO_TEXT.split(), "[noise]", "a", "the"]
    indexed = IndexedTranscripts.from_sentences([words], lexicon, acoustic.phones)
    expected = build_alignment_graph(indexed.sentences[0], indexed.pronunciations, acoustic.tree, acoustic.self_loops)
    graph = build_word_graph([[(word,)] for word in words], lexicon, acoustic).graph
    np.testing.assert_array_equal(graph.contexts, expected.contexts)
    for array, expected_array in zip(graph.topology, expected.topology, strict=True):
        np.testing.assert_allclose(array, expected_array)


def test_the_graph_grows_linearly_with_the_count_of_numbers(english):
    node_counts = []
    for number_count in 2, 3, 12:
        transcript = parse_transcript("7604 " * number_count, english.aligner.pronouncer)
        word_graph = build_word_graph(transcript.get_slots(0, number_count), transcript.lexicon, english.model.acoustic)
        node_counts.append(len(word_graph.graph.states))
    assert node_counts[2] - node_counts[1] == 9 * (node_counts[1] - node_counts[0])


def test_training_transcripts_get_the_spoken_reading(tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(RATE), RATE)
    unchanged = [*read_sample_rows("test")[:3], (tmp_path / "silent.wav", "", "number 7604")]
    digit_rows = [(path, speaker, f"{convert_to_digits(text)}.") for path, speaker, text in DIGIT_STRING_ROWS[:4]]
    sources = read_corpus(write_manifest(tmp_path / "typed.tsv", [*digit_rows, *unchanged]))
    expected = [f"{text}." for _, _, text in DIGIT_STRING_ROWS[:4]] + [text for _, _, text in unchanged]
    lexicon = build_vocabulary(get_texts(sources)).source_lexicon
    assert [utterance.text for utterance in spell_numbers(sources, lexicon, jobs=1)] == expected


def test_adapting_on_digits_equals_adapting_on_the_spoken_words(tmp_path):
    digit_rows = [(path, speaker, convert_to_digits(text)) for path, speaker, text in DIGIT_STRING_ROWS[:4]]
    manifests = (
        write_manifest(tmp_path / "typed.tsv", digit_rows),
        write_manifest(tmp_path / "spoken.tsv", DIGIT_STRING_ROWS[:4]),
    )
    from_digits, from_words = (asr.adapt(manifest, jobs=1).model.acoustic.gmms.means for manifest in manifests)
    np.testing.assert_array_equal(from_digits, from_words)


def test_a_minus_sign_may_be_spoken():
    lexicon = dict.fromkeys(["it", "is", "five", "six", "minus", "negative", "not"])
    _, readings = tokenize_with_readings("It is -5, not 6", lexicon)
    assert readings == {2: [("five",), ("minus", "five"), ("negative", "five")], 4: [("six",)]}
