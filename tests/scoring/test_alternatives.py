"""References with sclite's alternations and optional words."""

import itertools
import random
import re
import shutil
import subprocess

import pytest
from rapidfuzz.distance import Levenshtein

import asr
from asr.scoring import score_files, wer

WORDS = ["ka", "ke", "ki", "ko", "ku"]


def generate_reference(rng, length, depth=0):
    """Return a text in sclite's notation, and every word sequence that it allows."""
    tokens = []
    token_readings = []
    for _ in range(length):
        word = rng.choice(WORDS)
        draw = rng.random()
        if draw < 0.25 and depth < 2:
            alternatives = [generate_reference(rng, rng.randint(0, 2), depth + 1) for _ in range(rng.randint(2, 3))]
            tokens.append("{ " + " / ".join(text or "@" for text, _ in alternatives) + " }")
            token_readings.append([reading for _, readings in alternatives for reading in readings])
        else:
            is_optional = draw > 0.85
            tokens.append(f"({word})" if is_optional else word)
            token_readings.append([[word], []] if is_optional else [[word]])
    return " ".join(tokens), [list(itertools.chain(*choice)) for choice in itertools.product(*token_readings)]


def generate_pairs(count):
    """Yield (reference text, its readings, hypothesis words)."""
    rng = random.Random(0)
    for _ in range(count):
        reference, readings = generate_reference(rng, rng.randint(1, 6))
        reading = rng.choice(readings)
        words = [rng.choice(WORDS) if rng.random() < 0.2 else word for word in reading if rng.random() > 0.1]
        yield reference, readings, words + rng.choices(WORDS, k=rng.random() < 0.2)


def translate_to_english(text):
    return re.sub("k[aeiou]", lambda match: ["the", "we", "like", "you", "this"][WORDS.index(match[0])], text)


def run_sclite(directory):
    """Return sclite's word count and error count for the trn files `ref` and `hyp` in `directory`."""
    command = "sctk sclite -D -r ref trn -h hyp trn -i spu_id -o rsum stdout"
    table = subprocess.run(command.split(), cwd=directory, capture_output=True, text=True, check=True).stdout
    totals = re.findall(r"\d+", next(line for line in table.splitlines() if "Sum" in line))
    return int(totals[1]), int(totals[6])


def write_trn(path, texts):
    path.write_text("".join(f"{text} (s_{index})\n" for index, text in enumerate(texts)))


def test_error_count_is_the_minimum_over_all_readings():
    for reference, readings, words in generate_pairs(300):
        expected = min(Levenshtein.distance(reading, words) for reading in readings)
        assert wer(reference, " ".join(words)).errors == expected, reference


def test_english_normalizer_gives_the_same_minimum():
    for reference, _, words in generate_pairs(300):
        hypothesis = " ".join(words)
        score = wer(translate_to_english(f"{reference} (uh)"), translate_to_english(hypothesis))
        assert score.errors == wer(reference, hypothesis).errors, reference


def test_concatenated_references_give_the_errors_of_their_parts():
    references = []
    hypotheses = []
    for index, (reference, _, words) in enumerate(generate_pairs(200)):
        anchor = f"one{index} two{index} three{index} four{index}"
        references.append(f"{reference} {anchor}")
        hypotheses.append(" ".join([*words, anchor]))
    expected = wer(references, hypotheses).errors
    assert wer(" ".join(references), " ".join(hypotheses)).errors == pytest.approx(expected, abs=2)


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sclite")
@pytest.mark.parametrize("exact", [False, True])
def test_totals_match_sclite(tmp_path, exact):
    references, _, hypotheses = zip(*generate_pairs(500), strict=True)
    write_trn(tmp_path / "ref", references)
    write_trn(tmp_path / "hyp", map(" ".join, hypotheses))
    score = score_files(tmp_path / "ref", tmp_path / "hyp", exact=exact)
    # sclite weighs a substitution as 4 and other errors as 3, so it may find a few more.
    _, sclite_errors = run_sclite(tmp_path)
    assert 0.98 * sclite_errors <= score.errors <= sclite_errors
    # sclite counts the reading that it aligns, which for an empty hypothesis is the shortest.
    write_trn(tmp_path / "hyp", [""] * len(references))
    sclite_words, _ = run_sclite(tmp_path)
    assert score.words == pytest.approx(sclite_words, rel=0.05)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "words", "errors"),
    [
        ("ja {ähm/äh/@} gut", "ja gut", 2, 0),
        ("ja (äh), gut", "ja gut", 3, 0),
        ("ja (äh) gut", "ja so gut", 3, 1),
        ("ja (sehr sehr) gut {sehr gut} {lacht}", "ja gut", 6, 4),
        ("we { will go / went } (home) at 5", "we'll go at five", 5, 0),
    ],
)
def test_notation_gives_the_expected_counts(reference, hypothesis, words, errors):
    score = wer(reference, hypothesis)
    assert (score.words, score.errors) == (words, errors)


def test_unclosed_brace_is_rejected():
    with pytest.raises(asr.InputError, match="no closing brace"):
        wer("a { b / c", "a b")
