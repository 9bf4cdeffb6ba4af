"""The diagnostic rules of `advice`."""

import pytest
from scoring.synthetic_text import add_errors, generate_sentences

from asr.scoring import advice
from asr.scoring.normalizer_set import NormalizerSet
from asr.scoring.score import TranscriptPairs, score_pairs

REFERENCES = generate_sentences(200)


@pytest.mark.parametrize(
    ("hypotheses", "expected"),
    [
        (add_errors(REFERENCES, 0.15), None),
        (add_errors(REFERENCES[:50], 0.5) + add_errors(REFERENCES[50:], 0.1), "other speakers: s0."),
        ([text.split(" ", 2)[2] for text in REFERENCES], "missing words"),
        ([f"um {text} er" for text in REFERENCES], "extra words"),
        (add_errors(REFERENCES[:180], 0.1) + [""] * 20, "Nothing was heard in 20 utterances"),
        ([text.replace("ba", "7") for text in REFERENCES], "Write numbers one way"),
        (REFERENCES[1:] + REFERENCES[:1], "paired rightly"),
        (["x " * 15, *add_errors(REFERENCES[1:], 0.1)], "almost nothing fits: utterance 1."),
    ],
)
def test_advice_names_the_dominant_error_pattern(hypotheses, expected):
    suggestions = advice(
        score_pairs(
            TranscriptPairs(REFERENCES, hypotheses, speakers=[f"s{n // 50}" for n in range(200)]),
            NormalizerSet(REFERENCES),
        )
    )
    assert expected in suggestions[0] if expected else not suggestions
