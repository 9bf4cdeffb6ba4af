"""Models that each release trained on `data/`, in format versions 1 to 3.

Each `expected.json` is what that release recognized, in wideband and narrowband. To be small, the nets are narrow, and
the large arrays of most are in half precision, as the bundled model's are.
"""

import json

import numpy as np
import pytest
import soundfile
import soxr
from conftest import DATA, ROOT

import asr

NET_ARRAYS = {"gaussian": set(), "neural": {"net.entry"}, "pretrained": {"encoder_net.entry"}}


@pytest.mark.parametrize(
    ("version", "kind"),
    [(1, "neural"), (2, "gaussian"), (2, "neural"), (3, "gaussian"), (3, "neural"), (3, "pretrained")],
)
def test_released_model_opens_whole_and_gives_the_same_words(tmp_path, request, version, kind):
    if kind == "pretrained":
        request.getfixturevalue("whisper_tiny")
    released = ROOT / "tests/model/released" / f"version-{version}" / kind
    asr.load(released).save(tmp_path / "again")
    samples, rate = soundfile.read(DATA / "hello.wav")
    expected_results = json.loads((released / "expected.json").read_text())
    tolerance = 0.021 if kind == "pretrained" else 0  # the encoder's 8-bit arithmetic differs between processors
    for directory in (released, tmp_path / "again"):
        results = map(asr.load(directory).recognize, [(samples, rate), (soxr.resample(samples, rate, 8000), 8000)])
        for result, expected in zip(results, expected_results, strict=True):
            assert [word.word for word in result.words] == [word for word, *_ in expected]
            times = [[word.start, word.end] for word in result.words]
            np.testing.assert_allclose(times, [span for _, *span in expected], rtol=0, atol=tolerance)
    with np.load(released / "acoustic.npz") as before, np.load(tmp_path / "again/acoustic.npz") as after:
        assert "adapted.means" in before and (version == 1 or len(before["tree.forks"]))
        assert {name for name in before if name.endswith(".entry")} == NET_ARRAYS[kind]
        assert set(before) == set(after)
        assert all(np.array_equal(before[name], after[name]) for name in before)
