import random

import pytest

from asr.text.event_tags import mark_annotations
from asr.text.orthography import Orthography
from asr.text.tokenizer import is_tag
from asr.training.data.vocabulary import build_vocabulary


def tokenize_with_tags_masked(text, corpus=(), lexicon=()):
    words = Orthography([text, *corpus], lexicon).tokenize_transcript(text)
    return " ".join("#" if is_tag(word) else word for word in words)


@pytest.mark.parametrize(
    "annotation",
    [
        *("(coughs)", "(Laughter)", "(long pause)", "(dog barking)", "(inaudible 00:12)", "(rires)", "(смеётся)"),
        *("（笑）", "((opens the door))", "(( ))", "(0.5)", "(xxx)", "xxx", "XXXX", "yyy", "{lipsmack}", "*sighs*"),
        *("<es: o sea>", "<door opens>", "&=sneezes", "&+fr", "[one (coughs) two]"),
    ],
)
def test_annotation_becomes_one_tag(annotation):
    assert tokenize_with_tags_masked(f"mbo {annotation} kala") == "mbo # kala"
    assert tokenize_with_tags_masked(f"{annotation}, mbo.") == "# mbo"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("He (the elder) left (reluctantly).", "he the elder left reluctantly"),
        ("The wine (and the music) helped", "the wine and the music helped"),
        ("Go (he said, laughing) now", "go he said laughing now"),
        ("so (uh) I can *sing*", "so uh i can sing"),
        ("<I want> [/] I want &-um tea \x15100_900\x15", "i want # i want um tea"),
        ("if a < b and c > d", "if a b and c d"),
        ("<<go home>> Exxon XX xxxiv AT&T", "go home exxon xx xxxiv at&t"),
    ],
)
def test_spoken_words_are_not_tagged(text, expected):
    assert tokenize_with_tags_masked(text) == expected


def test_recurring_parenthesis_is_a_tag_unless_its_word_is_spoken():
    corpus = ["mbo (kohoa)", "(kohoa) kala"]
    assert tokenize_with_tags_masked("ta (kohoa)", corpus) == "ta #"
    assert tokenize_with_tags_masked("ta (kohoa)", ["ta (kohoa)"] * 5) == "ta kohoa"
    assert tokenize_with_tags_masked("ta (kohoa)", [*corpus, "kohoa mbo"]) == "ta kohoa"
    assert tokenize_with_tags_masked("ta (kohoa)", corpus, {"kohoa"}) == "ta kohoa"


def test_xxx_is_a_word_if_the_lexicon_lists_it():
    assert tokenize_with_tags_masked("ta xxx", lexicon={"xxx"}) == "ta xxx"


def test_annotations_are_excluded_from_the_vocabulary():
    vocabulary = build_vocabulary(["mbo (coughs) kala xxx", "<es: o sea> mbo"])
    assert sorted(vocabulary.lexicon) == ["kala", "mbo"]
    assert vocabulary.unpronounced == []


def test_random_annotations_leave_other_words_unchanged():
    generator = random.Random(5)
    expected_words = {"mbo": "mbo", "(ta na)": "ta na", "Kala,": "kala"}
    expected_words |= dict.fromkeys(["(laughs)", "xxx", "<fr: a b>", "((a b))", "[a b]", "&=a"], "#")
    for _ in range(200):
        tokens = generator.choices(list(expected_words), k=5)
        text = " ".join(tokens)
        assert tokenize_with_tags_masked(text) == " ".join(map(expected_words.get, tokens))
        assert mark_annotations(mark_annotations(text)) == mark_annotations(text)
