import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from conftest import compute_log10_probability
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.errors import InputError
from asr.lm.arpa import read_arpa, write_arpa
from asr.lm.kneser_ney import estimate_kneser_ney

AN4 = Path(__file__).resolve().parents[3] / "shared/corpora/an4/etc/an4.lm"
SMALL_ARPA = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99 <s> -0.2
-0.6 </s>
-0.3 yes -0.1
-0.6 no

\\2-grams:
-0.1 <s> yes
-0.4 yes no

\\end\\
"""


@pytest.fixture(scope="module")
def parse_arpa(tmp_path_factory):
    path = tmp_path_factory.mktemp("arpa") / "lm.arpa"

    def parse_arpa(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_arpa(path)

    return parse_arpa


def format_arpa(table):
    lines = ["\\data\\"]
    for order in range(1, max(map(len, table)) + 1):
        lines.append(f"\\{order}-grams:")
        lines += [
            f"{score} {' '.join(ngram)} {backoff or ''}"
            for ngram, (score, backoff) in table.items()
            if len(ngram) == order
        ]
    return "\n".join([*lines, "\\end\\"])


def score_by_definition(table, ngram):
    if ngram in table:
        return table[ngram][0]
    is_history = len(ngram) <= max(map(len, table))
    return (table.get(ngram[:-1], (0, 0))[1] if is_history else 0) + score_by_definition(table, ngram[1:])


def score_with_automaton(automaton, word_ids):
    state = automaton.start_state
    total = 0.0
    for word_id in word_ids:
        while word_id not in (labels := get_arc_labels(automaton, state)):
            assert 0 <= automaton.backoff_targets[state] < state
            total += automaton.backoff_weights[state]
            state = automaton.backoff_targets[state]
        assert labels == sorted(labels)
        arc = automaton.arc_offsets[state] + labels.index(word_id)
        total += automaton.weights[arc]
        state = automaton.targets[arc]
    return total + automaton.final_weights[state]


def get_arc_labels(automaton, state):
    return automaton.word_ids[automaton.arc_offsets[state] : automaton.arc_offsets[state + 1]].tolist()


@st.composite
def draw_ngram_table(draw):
    """Draw a table of n-gram to (log10 probability, back-off). Prefixes, suffixes and </s> may be missing."""
    words = ["<s>", "a", "b", *draw(st.sampled_from([["</s>"], ["</s>"], []]))]
    higher_orders = draw(st.lists(st.lists(st.sampled_from(words), min_size=2, max_size=4).map(tuple), max_size=20))
    weights = st.tuples(st.integers(-30, 0).map(lambda n: n / 10), st.integers(-9, 3).map(lambda n: n / 10))
    return {ngram: draw(weights) for ngram in [*zip(words), *higher_orders]}


@settings(derandomize=True, deadline=None, max_examples=120)
@given(draw_ngram_table())
def test_model_and_automaton_match_the_backoff_definition(parse_arpa, table):
    model = parse_arpa(format_arpa(table))
    automaton = model.to_automaton()
    for sentence in (words for length in range(5) for words in itertools.product("ab", repeat=length)):
        text = ("<s>", *sentence, *["</s>"] * (("</s>",) in table))
        scores = [score_by_definition(table, text[:stop]) for stop in range(2, len(text) + 1)]
        automaton_score = score_with_automaton(automaton, [model.words.index(word) for word in sentence])
        assert automaton_score == pytest.approx(sum(scores) * math.log(10), abs=1e-4)
        if len(sentence) == 4:
            assert compute_log10_probability(model, text[-1], text[:-1]) == pytest.approx(scores[-1])
            assert model.compute_perplexity([sentence] * 2).perplexity == pytest.approx(10 ** -np.mean(scores))
    assert {model.words[word_id] for word_id in automaton.word_ids} == {"a", "b"}


def test_history_without_successors_has_no_state(parse_arpa):
    automaton = parse_arpa(SMALL_ARPA.replace("-0.6 no", "-0.6 no -0.5")).to_automaton()
    assert automaton.backoff_targets.tolist() == [-1, 0, 0]  # the empty history, <s> and yes


@pytest.mark.parametrize(
    "text",
    [
        SMALL_ARPA.upper(),
        SMALL_ARPA.replace(" ", " \t").replace("\n", " \r\n"),
        SMALL_ARPA.replace("\n\n", "\n").rstrip(),
        "The mark: \\data\\\nngram 1=nr\n\\1-grams:\n\\end\\\n" + SMALL_ARPA + "More prose",
        SMALL_ARPA.replace("2=2", "2=2\nngram  3 = 0").replace("\\end", "\\3-grams:\n\\end"),
        SMALL_ARPA.replace("1=4", "1=3"),
        SMALL_ARPA.replace("-99", "-inf").replace("-0.4", "-4e-1"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_format_variations_parse_to_the_same_model(parse_arpa, text, encoding):
    model = parse_arpa(text, encoding)
    assert (model.words, model.counts) == (["<s>", "</s>", "yes", "no"], (4, 2))
    assert model.compute_perplexity([["yes", "yes", "no"]]).perplexity == pytest.approx(
        10 ** ((0.1 + 0.4 + 0.4 + 0.6) / 4)
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "not an ARPA model"),
        ("\\end\\", "", "line 13: .*truncated"),
        ("-0.4 yes no\n", "", "line 3: declares 2 2-grams but the file has 1"),
        ("2=2", "2=two", "line 3: expected a count"),
        ("\\2-", "\\3-", "line 11: expected .2-grams"),
        ("yes no", "yes", "line 13: expected a log probability, 2 words"),
        ("yes no", "yes maybe", "line 13: 'maybe' is not among the 1-grams"),
        ("yes no", "yes no no", "line 13: 'no' is not a back-off weight"),
        ("yes no", "<s> yes", "line 13: repeats the n-gram of line 12"),
        ("-0.3", "-0,3", "line 8: '-0,3' is not a log probability"),
        ("-0.3", "0.3", "line 8: '0.3' is not a log probability"),
        ("-0.3", "nan", "line 8: 'nan' is not a log probability"),
    ],
)
def test_invalid_file_error_names_the_line(parse_arpa, old, new, message):
    with pytest.raises(InputError, match=message):
        parse_arpa(SMALL_ARPA.replace(old, new))


def test_line_number_is_correct_beyond_the_first_chunk(parse_arpa):
    with pytest.raises(InputError, match="line 40009: 'x' is not"):
        parse_arpa(SMALL_ARPA.replace("-0.6 no", "".join(f"-5.0 word{n}\n" for n in range(40000)) + "x no"))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(SMALL_ARPA)), st.integers(0, 20), st.text("\\-019.e \nyé<s>{}", max_size=4))
def test_corrupted_file_gives_a_finite_model_or_a_one_line_error(parse_arpa, start, length, inserted):
    try:
        model = parse_arpa(SMALL_ARPA[:start] + inserted + SMALL_ARPA[start + length :])
    except InputError as error:
        assert "lm.arpa" in str(error) and "\n" not in str(error)
    else:
        assert all(np.isfinite(array).all() for array in model.to_automaton())


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz"])
@pytest.mark.parametrize("order", [1, 3])
def test_write_and_read_round_trip(tmp_path, name, order):
    model = estimate_kneser_ney([["да", "1", "-2.5"], ["да", "no\u00a0break", "\\end\\"]], order)
    write_arpa(model, tmp_path / name)
    restored = read_arpa(tmp_path / name)
    assert (restored.words, restored.counts) == (model.words, model.counts)
    assert restored.log10_probabilities == pytest.approx(model.log10_probabilities, abs=1e-5)
    assert restored.log10_backoffs == pytest.approx(model.log10_backoffs, abs=1e-5)


def test_case_variants_are_merged(tmp_path):
    cased = estimate_kneser_ney(
        [text.split() for text in ["The cat saw the dog", "the Cat ran", "The dog saw The cat"]]
    )
    write_arpa(cased, tmp_path / "lm.arpa")
    model = read_arpa(tmp_path / "lm.arpa")

    def sum_cased_probabilities(words, history=None):
        word_ids = np.array([cased.word_ids[word] for word in words])
        histories = np.full(len(words), 1 + cased.word_ids[history] if history else 0)
        return (10 ** cased.score_words(histories, word_ids)).sum()

    assert sorted(model.words) == ["</s>", "<s>", "cat", "dog", "ran", "saw", "the"]
    joint = sum(
        sum_cased_probabilities([variant]) * sum_cased_probabilities(["cat", "Cat"], variant)
        for variant in ("the", "The")
    )
    expected = joint / sum_cased_probabilities(["the", "The"])
    assert 10 ** compute_log10_probability(model, "cat", ["the"]) == pytest.approx(expected, rel=1e-4)
    for history in model.words:
        total = sum(10 ** compute_log10_probability(model, word, [history]) for word in model.words)
        assert total == pytest.approx(1, abs=1e-4)


@pytest.mark.skipif(not AN4.exists(), reason="needs the AN4 corpus")
def test_an4_language_model_is_read():
    model = read_arpa(AN4)
    assert model.counts == (107, 1)
    assert model.compute_perplexity([["april", "eight"]]).perplexity == pytest.approx(10**2.0253)
