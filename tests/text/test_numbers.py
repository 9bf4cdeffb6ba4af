import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.text.numbers import verbalize_numbers


class UniversalVocabulary:
    def __contains__(self, word):
        return word.replace("'", "").isalpha()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7 0 13 40", "seven zero thirteen forty"),
        ("21st 12th 20th 103rd", "twenty first twelfth twentieth one hundred third"),
        ("1,000 1,984", "one thousand one thousand nine hundred eighty four"),
        ("3.5 0.25", "three point five zero point two five"),
        ("1984 1905 1900", "nineteen eighty four nineteen oh five nineteen hundred"),
        ("2005 2024", "two thousand five twenty twenty four"),
        ("1980s 60's", "nineteen eighties sixties"),
        ("$5 $1 €2.50 $0.01 £3.20", "five dollars one dollar two euros fifty cents one cent three pounds twenty"),
        ("$5 million $2.5 billion", "five million dollars two point five billion dollars"),
        ("50% & 20° 5 €", "fifty percent and twenty degrees five euros"),
        ("9:30 09:05 12:00 5pm", "nine thirty nine oh five twelve o'clock five pm"),
        ("007 555-0134", "zero zero seven five five five zero one three four"),
        ("b12 20-year-old", "b twelve twenty year old"),
        ("1/2/2024 3,5 [noise2] well-known ²", "1/2/2024 3,5 [noise2] well-known ²"),
    ],
)
def test_verbalization_examples(text, expected):
    assert verbalize_numbers(text.split(), UniversalVocabulary()) == expected.split()


def test_only_oov_numbers_with_in_vocabulary_readings_are_replaced():
    vocabulary = {"7", "seven", "four", "oh"}
    assert verbalize_numbers(["7", "407", "8", "4%"], vocabulary) == ["7", "four", "oh", "seven", "8", "4%"]


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**15 - 1))
def test_cardinal_words_sum_to_the_number(number):
    values = {verbalize_numbers([str(n)], UniversalVocabulary())[0]: n for n in [*range(20), *range(20, 100, 10)]}
    scales = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
    total = group = 0
    for word in verbalize_numbers([f"{number:,}"], UniversalVocabulary()):
        if word in scales:
            total, group = total + group * scales[word], 0
        else:
            group = group * 100 if word == "hundred" else group + values[word]
    assert total + group == number


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0159,.:/-$%'sthé٣", min_size=1))
def test_token_is_verbalized_completely_or_unchanged(token):
    words = verbalize_numbers([token], UniversalVocabulary())
    assert words == [token] or (words and all(word in UniversalVocabulary() for word in words))
