import itertools
from collections import Counter

import numpy as np
import pytest
from conftest import compute_log10_probability

from asr.errors import InputError
from asr.lm.arpa import read_arpa
from asr.lm.kneser_ney import estimate_kneser_ney, read_sentences
from asr.lm.ngram import build_uniform_model
from asr.lm.pruning import prune_model

SENTENCES = [text.split() for text in ["turn it on", "turn it off", "lights on", "stop"]]


def sample_sentences(seed, sentence_count, vocabulary_size=40):
    """Sample sentences from a fixed second-order Markov source."""
    source_generator = np.random.default_rng(0)
    weights = source_generator.gamma(0.3, size=[vocabulary_size] * 2)
    weights = weights * source_generator.gamma(0.5, size=[vocabulary_size] * 3)
    weights /= np.arange(1, vocabulary_size + 1) ** 1.5
    cdfs = weights.cumsum(2) / weights.sum(2, keepdims=True)
    generator = np.random.default_rng(seed)
    sentences = []
    for _ in range(sentence_count):
        word_ids = [0, 0]
        for quantile in generator.random(generator.integers(1, 12)):
            word_ids.append(int(cdfs[word_ids[-2], word_ids[-1]].searchsorted(quantile)))
        sentences.append([f"w{word_id}" for word_id in word_ids[2:]])
    return sentences


def build_reference_kneser_ney(sentences, order):
    """Return a function for P(word | history), implemented directly from the modified Kneser-Ney formulas."""
    texts = [("<s>", *sentence, "</s>") for sentence in sentences]
    raw_counts = Counter(
        text[i : i + n] for text in texts for n in range(1, order + 1) for i in range(len(text) - n + 1)
    )
    continuation_counts = Counter(ngram[1:] for ngram in raw_counts)
    counts = {
        ngram: count if len(ngram) == order or ngram[0] == "<s>" else continuation_counts[ngram]
        for ngram, count in raw_counts.items()
        if ngram != ("<s>",)
    }

    def compute_probability(word, history):
        lower = compute_probability(word, history[1:]) if history else 1 / sum(len(ngram) == 1 for ngram in counts)
        successors = {ngram[-1]: count for ngram, count in counts.items() if ngram[:-1] == history}
        if not successors:
            return lower
        n = Counter(count for ngram, count in counts.items() if len(ngram) == len(history) + 1)
        discounts = [0, 0.5, 1, 1.5]
        if all(n[k] for k in (1, 2, 3, 4)):
            estimates = [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]
            discounts = [0, *estimates] if min(estimates) > 0 else discounts
        total_discount = sum(discounts[min(count, 3)] for count in successors.values())
        count = successors.get(word, 0)
        return (count - discounts[min(count, 3)] + total_discount * lower) / sum(successors.values())

    return compute_probability


def assert_normalized(model):
    histories, words = np.indices((len(model.trie), len(model.words))).reshape(2, -1)
    totals = np.bincount(histories, 10 ** model.score_words(histories, words))
    assert totals == pytest.approx(np.ones(len(totals)), abs=1e-6)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("text", [SENTENCES, SENTENCES * 5, [["a"], []], sample_sentences(1, 150)])
def test_kneser_ney_matches_the_reference_implementation(text, order):
    model = estimate_kneser_ney(iter(text), order)
    compute_probability = build_reference_kneser_ney(text, order)
    assert_normalized(model)
    for sentence in [*text[:3], text[0][::-1], text[1] + text[0]]:
        words = ("<s>", *sentence, "</s>")
        for index in range(1, len(words)):
            expected = compute_probability(words[index], words[max(0, index - order + 1) : index])
            assert 10 ** compute_log10_probability(model, words[index], words[:index]) == pytest.approx(expected)


def test_unseen_vocabulary_word_gets_a_small_probability():
    model = estimate_kneser_ney(SENTENCES, vocabulary=["Dim", "stop"])
    assert_normalized(model)
    assert -3 < compute_log10_probability(model, "dim") < compute_log10_probability(model, "stop")


def test_oov_word_is_counted_and_resets_the_history():
    model = estimate_kneser_ney(SENTENCES)
    scores = [compute_log10_probability(model, *query) for query in [("turn", ["<s>"]), ("on", []), ("</s>", ["on"])]]
    assert model.compute_perplexity([["turn", "that", "on"]]) == pytest.approx((10 ** -np.mean(scores), 3, 1))
    assert compute_log10_probability(model, "that") == -np.inf


def test_uniform_model_has_one_state_and_uniform_perplexity():
    model = build_uniform_model(["Yes", "no", "yes"])
    assert model.compute_perplexity([["no", "no", "yes"]]).perplexity == pytest.approx(3)
    automaton = model.to_automaton()
    assert (automaton.start_state, automaton.arc_offsets.tolist(), automaton.targets.tolist()) == (0, [0, 2], [0, 0])


def test_read_sentences_skips_empty_lines_and_rejects_empty_files(tmp_path):
    (tmp_path / "text.txt").write_text("Turn it on.\n\n<s> STOP </s>\n")
    (tmp_path / "empty.txt").write_text("...\n")
    assert list(read_sentences([tmp_path / "text.txt"] * 2)) == [["turn", "it", "on"], ["stop"]] * 2
    with pytest.raises(InputError, match=r"empty\.txt: holds no words"):
        list(read_sentences([tmp_path / "empty.txt"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: estimate_kneser_ney(SENTENCES, 0), "from 1 to 10"),
        (lambda: estimate_kneser_ney(SENTENCES, 11), "from 1 to 10"),
        (lambda: estimate_kneser_ney([[]]), "no words"),
        (lambda: estimate_kneser_ney(SENTENCES).compute_perplexity([]), "no words"),
        (lambda: prune_model(estimate_kneser_ney(SENTENCES), 7), "at least 8"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("text", "order"),
    [(SENTENCES, 2), (SENTENCES * 5, 4), (sample_sentences(1, 200, 3), 4), (sample_sentences(1, 200), 3)],
)
def test_pruned_model_is_normalized_and_has_the_requested_size(text, order):
    model = estimate_kneser_ney(text, order, ["unseen"])
    for size in np.linspace(len(model.words), sum(model.counts), 7, dtype=int):
        pruned = prune_model(model, size)
        assert (pruned.words, sum(pruned.counts)) == (model.words, size)
        assert_normalized(pruned)
        assert pruned.compute_perplexity(text).perplexity < len(model.words)


def test_pruned_trigram_has_lower_perplexity_than_a_bigram_of_equal_size():
    train = sample_sentences(1, 4000)
    test = sample_sentences(2, 500)
    bigram = estimate_kneser_ney(train, 2)
    trigram = estimate_kneser_ney(train, 3)
    models = [trigram, prune_model(trigram, sum(bigram.counts)), bigram]
    for better, worse in itertools.pairwise(model.compute_perplexity(test).perplexity for model in models):
        assert better < worse


def test_pruning_to_unigrams_recovers_word_frequencies():
    """Kneser-Ney unigrams use continuation counts, so before re-estimation they are far from the frequencies."""
    text = sample_sentences(1, 2000)
    model = estimate_kneser_ney(text, 3)
    pruned = prune_model(model, len(model.words))
    counts = Counter(word for sentence in text for word in [*sentence, "</s>"])
    for word, count in counts.most_common(5):
        assert 10 ** compute_log10_probability(pruned, word) == pytest.approx(count / counts.total(), rel=0.1)


def test_pruning_normalizes_a_model_with_missing_suffixes(tmp_path):
    unigrams = "-99 <s>\n-0.5 </s>\n-0.4 a 0.1\n-0.5 b -0.2"
    higher_orders = "\\2-grams:\n-2 a a\n-0.2 b a -0.3\n\\3-grams:\n-0.3 b a b\n-1 <s> b b\n-3 a a </s>"
    (tmp_path / "lm.arpa").write_text(f"\\data\\\n\\1-grams:\n{unigrams}\n{higher_orders}\n\\end\\\n")
    model = read_arpa(tmp_path / "lm.arpa")
    for size in range(4, sum(model.counts)):
        assert_normalized(prune_model(model, size))
