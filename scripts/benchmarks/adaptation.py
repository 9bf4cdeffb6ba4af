"""Speaker adaptation of the bundled model with `asr adapt`."""

from asr.corpus import read_corpus, write_manifest
from benchmarks.inputs import remove_speakers, shuffle_utterances, take_first_minutes, write_digit_grammar
from benchmarks.measure import BenchmarkConfig, Rows, check_maximum, measure_wer, run_asr

ADAPTATION_MINUTES = 2


def measure_adaptation(config: BenchmarkConfig) -> Rows:
    """Adapt to each `fsdd` test speaker, and score that speaker's other recordings without a speaker column."""
    corpus = read_corpus(config.get_manifest("fsdd/test"))
    adaptation_manifest = config.work_directory / "adaptation.tsv"
    test_manifest = config.work_directory / "adaptation-test.tsv"
    model_directory = config.work_directory / "adapted"
    cases = {"one-word grammar": ("--grammar", write_digit_grammar(config.work_directory)), "any words": ()}
    rows = []
    for speaker in sorted({utterance.speaker or "" for utterance in corpus}):
        utterances = remove_speakers(utterance for utterance in corpus if utterance.speaker == speaker)
        utterances = shuffle_utterances(utterances, seed=0)
        adaptation_set = take_first_minutes(utterances, ADAPTATION_MINUTES)
        write_manifest(adaptation_manifest, adaptation_set)
        write_manifest(test_manifest, utterances[len(adaptation_set) :])
        seconds = run_asr("adapt", adaptation_manifest, "-o", model_directory).seconds
        for name, options in cases.items():
            baseline_wer = measure_wer(test_manifest, *options)
            adapted_wer = measure_wer(test_manifest, "-m", model_directory, *options)
            rows.append(
                {
                    "speech": f"fsdd {speaker}, {name}",
                    "WER before": baseline_wer,
                    "after": adapted_wer,
                    "seconds": seconds,
                    "share of errors left": check_maximum(adapted_wer / baseline_wer, 0.5),
                }
            )
    return rows
