import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.text.tokenizer import is_tag, normalize_word, split_hyphenated_words, tokenize_transcript


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, World!", "hello world"),
        ("“Don’t,” she said—twice.", "don't she said twice"),
        ("well-known -- yes--no ... wait...what", "well-known yes no wait what"),
        ("<s> ONE two </S>", "one two"),
        ("a [NOISE], <unk>b ++breath++ [door  slams]", "a [noise] <unk> b ++breath++ [door_slams]"),
        ("'em boys' A.M. AT&T", "em boys a.m at&t"),
        ("1,000 at 9:30, 3.5% or $5; red,green", "1,000 at 9:30 3.5% or $5 red green"),
        ("Straße ΟΔΟΣ İzmir", "straße οδος izmir"),
        ("Cafe\u0301 ¿qué?", "café qué"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("Серо-ка\u0301рие, - «глаза»", "серо-карие глаза"),
        ("+Окна, вол+ос з+а-г+ород ++ах++ а+б a+e", "окна волос за-город ++ах++ а+б a+e"),
        ("Ѓо\u0301рѓи к\u0301е сѐ ѝ мои\u0306 всё\u0301", "ѓорѓи ќе сѐ ѝ мой всё"),
        ("ﬁne Ａ１ كتـــاب", "fine a1 كتاب"),
        ("\ufedb\ufe98\ufe8e\ufe8f كتـاب", "كتاب كتاب"),
        ("Tie\u0302\u0301ng Viê\u0323t, 한국어!", "tiếng việt 한국어"),
        ("你好，世界。", "你好 世界"),
        ("می\u200cروم؟", "می\u200cروم"),
        ("\ufeffsoft\u00adware\u00a0is\u200b here", "software is here"),
        (
            "Ɬi˧˥ ma˨˩˦, ku:n ku::n ba꞉; !Xóõ n!a ǃa ||a ka?a ka=ni!",
            "ɬi˧˥ ma˨˩˦ ku:n ku::n ba꞉ !xóõ n!a ǃa ||a ka?a ka=ni",
        ),
        ("ana’, mi ‘ana", "ana' mi 'ana"),
        ("‘Stop,’ he said: ``go'' 'now'.", "stop he said go now"),
        ("Note:This what?!no Stop!Go да!нет 好!我", "note this what no stop go да нет 好 我"),
        (" ... ", ""),
    ],
)
def test_tokenization_examples(text, expected):
    assert tokenize_transcript(text) == expected.split()


def test_oov_words_are_split_at_hyphens():
    words = tokenize_transcript("e-mail из-под 555-0134 [door-slam] covid-19")
    assert " ".join(split_hyphenated_words(words, {"e-mail"})) == "e-mail из под 555-0134 [door-slam] covid 19"


def test_is_tag_matches_only_whole_tags():
    assert all(map(is_tag, ["[noise]", "<unk>", "++um++"]))
    assert not any(map(is_tag, ["noise", "[]", "<", "c++", "[a]b"]))


TEXT = st.text() | st.text("aÉİß1:!˥'’-.,[]<>+/sокﬁ \u0301\u0308\u00ad\u0640")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(TEXT)
def test_tokenization_is_idempotent_and_independent_of_unicode_form(text):
    words = tokenize_transcript(text)
    assert all(word.split() == [word] and normalize_word(word) == word for word in words)
    assert tokenize_transcript(" ".join(words)) == words
    assert tokenize_transcript(unicodedata.normalize("NFD", text)) == words


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(categories=["L", "M"], exclude_characters="\u0300\u0301\u0640"), min_size=1))
def test_letters_and_marks_are_never_stripped(word):
    assert tokenize_transcript(f"({word})!") == [normalize_word(word)]


def test_low_quotation_marks_pair_with_closing_marks():
    assert tokenize_transcript("Sie sagte ‚zwei Minuten‘.") == ["sie", "sagte", "zwei", "minuten"]
