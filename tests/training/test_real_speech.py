"""Accuracy on real speech, if the corpora are available next to the repository."""

import subprocess
import sys

import pytest
from conftest import ROOT

import asr

PREPARE_SCRIPT = ROOT.parent / "shared/corpora/prepare.py"


@pytest.mark.skipif(not PREPARE_SCRIPT.exists(), reason="needs ../shared/corpora")
@pytest.mark.parametrize(("name", "max_wer"), [("an4", 0.0595), ("fsdd", 0.253)])  # Kaldi's best Gaussian stage
def test_wer_is_below_the_kaldi_baseline(tmp_path, name, max_wer):
    subprocess.run([sys.executable, PREPARE_SCRIPT, tmp_path, name], check=True)
    corpus = tmp_path / name
    recognizer = asr.train(corpus / "train.tsv", lexicon=corpus / "lexicon.txt", lm=corpus / "lm.arpa")
    assert asr.evaluate(corpus / "test.tsv", recognizer).plain.rate < max_wer
