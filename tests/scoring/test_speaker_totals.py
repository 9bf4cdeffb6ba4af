"""Error counts by speaker."""

import re
import shutil
import subprocess

import pytest
from scoring.synthetic_text import add_errors, generate_sentences

from asr.scoring import score_files
from asr.scoring.ids import infer_speakers


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sclite")
def test_speaker_totals_match_sclite(tmp_path):
    references = generate_sentences(90)
    for name, texts in (("ref", references), ("hyp", add_errors(references, 0.15))):
        (tmp_path / name).write_text("".join(f"{text} (s{n // 30}_{n})\n" for n, text in enumerate(texts)))
    command = ["sctk", "sclite", "-r", "ref", "trn", "-h", "hyp", "trn", "-i", "spu_id", "-o", "rsum", "stdout"]
    table = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    rows = [line.replace("|", " ").split() for line in table.splitlines() if re.match(r"\s*\| s\d", line)]
    speaker_counts = score_files(tmp_path / "ref", tmp_path / "hyp").speakers
    assert {name: (counts.words, counts.errors) for name, counts in speaker_counts.items()} == {
        row[0]: (int(row[2]), int(row[7])) for row in rows
    }


@pytest.mark.parametrize(
    ("ids", "speakers"),
    [
        ("cmh_sa01 cmh_sa02 bo-1 bo-2", "cmh cmh bo bo"),
        ("19-198-0001 19-227-0002 26-495-0000 26-495-0001", "19 19 26 26"),
        ("utt_1 utt_2 utt_3 utt_4", ""),
        ("a_1 b_1 c_1 d_1", ""),
        ("0_george_1 0_theo_1 1_george_1 1_theo_1", ""),
    ],
)
def test_speakers_are_inferred_only_from_unambiguous_ids(ids, speakers):
    assert infer_speakers(ids.split()) == speakers.split()
