"""Measure word error rates, time and peak memory, compare them with other systems', and print Markdown tables.

Run it on an idle machine. Without --kaldi, Kaldi's columns are omitted unless the work directory has cached results.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    adaptation,
    bundled_model,
    command_line,
    english_models,
    g2p,
    hmm,
    kaldi_comparison,
    language_model,
    noisy_transcripts,
    pretrained,
    refusals,
    rejection,
    scoring,
    selection,
    small_corpora,
    streaming,
)
from benchmarks.kaldi_comparison import KALDI_OPTIONS, Experiment, get_experiment
from benchmarks.measure import REPOSITORY_ROOT, BenchmarkConfig, Rows, format_table, run_asr, summarize_targets

type Part = Callable[[BenchmarkConfig], Rows]


def build_corpus_part(measure: Callable[[Experiment], Rows]) -> Part:
    """Return a part that calls `measure` for each selected corpus."""
    return lambda config: [row for name in config.corpus_names for row in measure(get_experiment(config, name))]


PARTS: dict[str, Part] = {
    "accuracy": build_corpus_part(kaldi_comparison.measure_accuracy),
    "no_options": small_corpora.measure_default_options,
    "tiny": small_corpora.measure_tiny_corpora,
    "uncut": small_corpora.measure_unsegmented_training,
    "stages": build_corpus_part(kaldi_comparison.measure_training_stages),
    "training": build_corpus_part(kaldi_comparison.measure_training),
    "recognition": build_corpus_part(kaldi_comparison.measure_recognition),
    "edits": build_corpus_part(kaldi_comparison.measure_lexicon_edit),
    "neural": build_corpus_part(kaldi_comparison.measure_neural_model),
    "pretrained": pretrained.measure_pretrained_models,
    "fine_tuned_whisper": pretrained.compare_with_fine_tuned_whisper,
    "english": english_models.measure_accuracy,
    "english_large_speed": english_models.compare_speed_with_whisper,
    "added_words": english_models.measure_added_words,
    "confidence": english_models.measure_confidence,
    "beside_music": english_models.measure_music_between_sentences,
    "sclite": bundled_model.measure_sclite_confidence,
    "english_speed": bundled_model.compare_speed_with_pocketsphinx,
    "forms": bundled_model.measure_degraded_audio,
    "long": bundled_model.measure_long_recordings,
    "alignment": bundled_model.measure_alignment,
    "refusals": refusals.measure_refusals,
    "spoken_commands": streaming.measure_command_spotting,
    "keywords": streaming.measure_keyword_spotting,
    "unrelated_speech": rejection.measure_unrelated_speech,
    "music": rejection.measure_music,
    "listening": streaming.measure_cpu_usage,
    "delays": streaming.measure_latency,
    "live": streaming.measure_streaming_accuracy,
    "typed": noisy_transcripts.measure_unnormalized_text,
    "swaps": noisy_transcripts.measure_swapped_transcripts,
    "adapting": adaptation.measure_adaptation,
    "selection": selection.measure_active_learning,
    "spelling": lambda config: g2p.measure_g2p(),
    "lm": language_model.compare_with_irstlm,
    "scoring": lambda config: scoring.compare_scorers(config.work_directory, config.shared_directory),
    "vendors": lambda config: scoring.score_vendors(config.shared_directory),
    "mfcc": command_line.measure_mfcc,
    "hmm": lambda config: hmm.compare_with_hmmlearn(),
    "commands": command_line.measure_commands,
    "first_run": command_line.measure_startup,
}


def warm_caches(part_names: list[str], work_directory: Path) -> None:
    """Compile the kernels and download the encoders that the parts need, so that no timing includes that."""
    data_directory = REPOSITORY_ROOT / "data"
    model_directory = work_directory / "warm-up"
    run_asr("train", data_directory / "train.tsv", "-o", model_directory)
    run_asr("evaluate", data_directory / "test.tsv")
    if {"pretrained", "fine_tuned_whisper", "commands"}.intersection(part_names):
        run_asr("train", data_directory / "test.tsv", "-o", model_directory, "--pretrained")
    if {"english_large_speed", "commands"}.intersection(part_names):
        run_asr("recognize", data_directory / "hello.wav", "-m", "english-large")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the output directory of prepare.py")
    parser.add_argument("work", type=Path, help="a directory for models and other systems' cached results")
    parser.add_argument(
        "--shared", type=Path, default=REPOSITORY_ROOT.parent / "shared", help="the directory of corpora/ and peers/"
    )
    parser.add_argument("--kaldi", type=Path, help="a conda environment with Kaldi")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--names", nargs="+", choices=KALDI_OPTIONS, default=list(KALDI_OPTIONS))
    args = parser.parse_args()
    config = BenchmarkConfig(args.corpora, args.work, args.shared, args.kaldi, tuple(args.names))
    config.work_directory.mkdir(parents=True, exist_ok=True)

    warm_caches(args.parts, config.work_directory)
    target_rows = []
    for name in args.parts:
        rows = PARTS[name](config)
        target_rows += summarize_targets(name, rows)
        print(f"## {name}\n\n{format_table(rows)}\n", flush=True)
    print(f"## Floors and goals\n\n{format_table(target_rows)}")


if __name__ == "__main__":
    main()
