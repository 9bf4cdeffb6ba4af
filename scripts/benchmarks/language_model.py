"""`asr lm` compared with IRSTLM: pruned trigram models of the same text, with the same number of n-grams."""

import sys
from pathlib import Path

from asr.corpus import read_corpus
from asr.lm.arpa import read_arpa
from asr.lm.kneser_ney import read_sentences
from asr.support.files import read_text
from asr.support.outputs import write_text
from asr.text.tokenizer import tokenize_transcript
from benchmarks.measure import BenchmarkConfig, Row, Rows, check_maximum, check_minimum, run_command

SMOOTHING_METHODS = "ImprovedKneserNey", "ImprovedShiftBeta"
PRUNING_THRESHOLD = 1e-6


def compare_with_irstlm(config: BenchmarkConfig) -> Rows:
    """Return a row for each of IRSTLM's smoothing methods, and one for `asr lm` at the size of that model.

    Perplexity is on LibriSpeech dev.
    """
    text_path = config.work_directory / "books.txt"
    sentences = read_sentences([config.shared_directory / "corpora/librispeech/books.txt.xz"])
    write_text(text_path, "".join(" ".join(words) + "\n" for words in sentences))
    tagged_text_path = config.work_directory / "books.marked.txt"
    write_text(tagged_text_path, "".join(f"<s> {line} </s>\n" for line in read_text(text_path).splitlines()))
    dev_set = read_corpus(config.get_manifest("librispeech/dev"))
    dev_sentences = [tokenize_transcript(utterance.text or "") for utterance in dev_set]

    rows = []
    for method in SMOOTHING_METHODS:
        unpruned_arpa = config.work_directory / f"{method}.full.arpa"
        irstlm_arpa = config.work_directory / f"{method}.irstlm.arpa"
        irstlm_commands: list[list[object]] = [
            ["irstlm", "tlm", f"-tr={tagged_text_path}", "-n=3", f"-lm={method}", f"-o={unpruned_arpa}"],
            ["irstlm", "prune-lm", f"--threshold={PRUNING_THRESHOLD},{PRUNING_THRESHOLD}", unpruned_arpa, irstlm_arpa],
        ]
        irstlm_row = _measure_model(f"IRSTLM {method}", irstlm_commands, irstlm_arpa, dev_sentences)

        asr_arpa = config.work_directory / f"{method}.asr.arpa"
        size_option = f"--max-ngrams={irstlm_row['ngrams']}"
        asr_command = [sys.executable, "-m", "asr", "lm", text_path, "-o", asr_arpa, "--order=3", size_option]
        asr_row = _measure_model(f"asr, at the size of {method}", [asr_command], asr_arpa, dev_sentences)
        if asr_row["unknown_words"] != irstlm_row["unknown_words"]:
            raise RuntimeError(
                f"the perplexities are not comparable: unknown_words is {asr_row['unknown_words']} for asr "
                f"and {irstlm_row['unknown_words']} for IRSTLM"
            )
        asr_row["perplexity"] = check_maximum(asr_row["perplexity"], irstlm_row["perplexity"])
        asr_row["times as fast as IRSTLM"] = check_minimum(irstlm_row["seconds"] / asr_row["seconds"], 2)
        rows += [irstlm_row, asr_row]
    return rows


def _measure_model(system: str, commands: list[list[object]], arpa_path: Path, sentences: list[list[str]]) -> Row:
    """Time `commands`, which write `arpa_path`, and compute that model's perplexity on `sentences`."""
    results = [run_command(*command) for command in commands]
    model = read_arpa(arpa_path)
    perplexity = model.compute_perplexity(sentences)
    return {
        "system": system,
        "seconds": sum(result.seconds for result in results),
        "peak_mb": max(result.peak_mb for result in results),
        "ngrams": sum(model.counts),
        "perplexity": perplexity.perplexity,
        "words": perplexity.word_count,
        "unknown_words": perplexity.oov_count,
    }
