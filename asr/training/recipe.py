"""The training recipe: data preparation, then the stages in order."""

import logging
import re
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from asr.acoustic.phones import SPECIAL_PHONES, collect_phone_names
from asr.acoustic.transcripts import IndexedTranscripts
from asr.corpus import Paths, Utterance, read_corpora
from asr.errors import InputError
from asr.features.frontend import FrontEnd
from asr.pretrained.families import open_encoder
from asr.recognizer import Recognizer
from asr.support.arguments import check_argument_types
from asr.support.files import FILE_NOT_FOUND_MESSAGE, StrPath
from asr.support.progress import ProgressCallback, ignore_progress
from asr.support.workers import WorkerPool
from asr.training.data.dataset import TrainingSet, count_minutes
from asr.training.data.language import MAX_NGRAM_ORDER, MIN_NGRAM_ORDER, prepare_language
from asr.training.data.phone_families import may_mark_tones
from asr.training.data.screening import screen_utterances
from asr.training.data.spoken_numbers import spell_numbers
from asr.training.data.vocabulary import CorpusVocabulary, build_vocabulary, get_texts
from asr.training.gmm.lda_mllt import train_lda_mllt
from asr.training.gmm.monophones import create_flat_model, run_flat_start, train_monophones
from asr.training.gmm.refinement import refine_states
from asr.training.gmm.sat import grow_mixtures, run_final_passes, start_sat
from asr.training.gmm.segmentation import segment_from_flat_start
from asr.training.gmm.transcript_check import check_transcripts, log_excluded_utterances
from asr.training.gmm.transcript_offsets import check_transcript_offsets
from asr.training.gmm.tying import train_triphones
from asr.training.neural.embedding_cache import open_embedding_cache
from asr.training.neural.encoder_stages import add_encoder_head, retrain_encoder_head
from asr.training.neural.tdnn_stage import add_tdnn, require_pytorch
from asr.training.state import TrainingState
from asr.training.validation import split_held_out, tune_and_validate

log = logging.getLogger(__name__)

GAUSSIAN, NEURAL, PRETRAINED = "gaussian", "neural", "pretrained"  # the kinds of model

# The arguments of `split_held_out`. GMMs are finally trained on the held-out split too; a TDNN never is.
_HELD_OUT_SIZE = {"fraction": 0.1, "max_minutes": 2}
_TDNN_HELD_OUT_SIZE = {"fraction": 0.04, "max_minutes": 12}


class Stage(NamedTuple):
    title: str
    function: Callable[[TrainingState], TrainingState]
    start_progress: float  # the approximate fraction of the training time that has elapsed when the stage starts
    name: str | None = None  # a value of `until`, which skips the named stages that follow
    kinds: tuple[str, ...] = (GAUSSIAN, NEURAL, PRETRAINED)  # the kinds of model that run the stage

    def run(self, state: TrainingState) -> TrainingState:
        state.progress(self.title, self.start_progress)
        return self.function(replace(state, stage_title=self.title))


STAGES = (
    Stage("Flat start", run_flat_start, 0.15),
    Stage("Monophones", train_monophones, 0.2, "monophones"),
    Stage("Triphones", train_triphones, 0.25, "triphones"),
    Stage("LDA+MLLT", train_lda_mllt, 0.3, "lda-mllt"),
    Stage("Checking transcripts", check_transcripts, 0.4),
    Stage("SAT", start_sat, 0.45, "sat"),
    Stage("Growing mixtures", grow_mixtures, 0.5),
    Stage("Refining states", refine_states, 0.65, "sat", (GAUSSIAN,)),
    Stage("Refining states", partial(refine_states, doublings=1), 0.65, "sat", (PRETRAINED,)),
    Stage("Net on the encoder", add_encoder_head, 0, kinds=(PRETRAINED,)),
    Stage("Tuning", tune_and_validate, 0.7, kinds=(GAUSSIAN, PRETRAINED)),
    Stage("Final passes", run_final_passes, 0.8, kinds=(GAUSSIAN, NEURAL)),
    Stage("Refining states", refine_states, 0.95, "sat", (GAUSSIAN,)),
    Stage("Net on its own alignments", retrain_encoder_head, 0, kinds=(PRETRAINED,)),
    Stage("Neural net", add_tdnn, 0, kinds=(NEURAL,)),
)
STAGE_NAMES = tuple(dict.fromkeys(stage.name for stage in STAGES if stage.name))


@check_argument_types
def train(
    corpus: Paths,
    *,
    lexicon: StrPath | None = None,
    lm: StrPath | None = None,
    neural: bool = False,
    pretrained: bool = False,
    encoder: StrPath | None = None,
    until: str | None = None,
    tier: str | None = None,
    jobs: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Recognizer:
    """Train a recognizer on `corpus`, which may be a list of corpora.

    A recording that cannot be read or does not match its transcript is logged and left out.

    - `lexicon`: pronunciations. Without it, English gets the bundled lexicon and other languages a graphemic one.
    - `lm`: an ARPA file. Without it, a language model is estimated from the transcripts.
    - `neural`: add a time-delay neural network, which needs PyTorch.
    - `pretrained`: train a network on Whisper's encoder, which is downloaded once.
    - `encoder`: another Whisper size, or a directory. It implies `pretrained`.
    - `until`: train a simpler model: "monophones", "triphones" or "lda-mllt". The default is "sat".
    - `tier`: the tier to read from ELAN files and TextGrids.
    - `jobs`: the number of cores to use, by default all.
    - `progress`: a function that is called with the title of each step and the fraction done.
    """
    kind = PRETRAINED if pretrained or encoder is not None else NEURAL if neural else GAUSSIAN
    stages = select_stages(until, kind)
    if neural and kind == PRETRAINED:
        raise InputError("--neural and --pretrained each add a net; give only one of them")
    if neural:
        require_pytorch()
    sources = read_corpora(corpus, tier)
    for path in filter(None, (lexicon, lm)):
        if not Path(path).exists():  # fail before the encoder is downloaded
            raise InputError(FILE_NOT_FOUND_MESSAGE, path)
    # The download has a separate progress bar, so it precedes the first call of `progress`.
    pretrained_encoder = open_encoder(encoder) if kind == PRETRAINED else None
    progress("Reading", 0)
    sources, vocabulary, sample_rate = _prepare_corpus(sources, lexicon, jobs, progress)
    max_order = MIN_NGRAM_ORDER if str(until).lower() == "monophones" else MAX_NGRAM_ORDER
    language = prepare_language(vocabulary, lm, max_order)
    phones = collect_phone_names(vocabulary.lexicon)
    transcripts = IndexedTranscripts.from_sentences(vocabulary.sentences, vocabulary.lexicon, phones)
    # Pitch features replace the last cepstra, but a TDNN needs all of them to reconstruct the spectrum.
    front_end = FrontEnd(sample_rate, has_pitch=not neural and may_mark_tones(transcripts))
    with (
        WorkerPool(jobs) as workers,
        closing(TrainingSet(sources, transcripts, workers, front_end)) as dataset,
        open_embedding_cache(pretrained_encoder, dataset) if pretrained_encoder else nullcontext() as cache,
    ):
        check_transcript_offsets(dataset, dataset.utterances)
        utterances, held_out = split_held_out(dataset.utterances, **(_TDNN_HELD_OUT_SIZE if neural else _HELD_OUT_SIZE))
        model = create_flat_model(dataset, utterances)
        state = TrainingState(
            dataset, model, utterances, held_out, language=language, embedding_cache=cache, progress=progress
        )
        for stage in stages:
            state = stage.run(state)
    log_excluded_utterances(utterance for utterance in state.utterances if utterance not in state.alignments)
    history = _format_model_summary(state), state.validation_summary
    for line in history:
        log.info("%s", line)
    return Recognizer(replace(state.build_model(), history=history), jobs=jobs)


def select_stages(until: str | None = None, kind: str = GAUSSIAN) -> list[Stage]:
    """Return the stages that train a model of this `kind`, without the named stages that follow `until`."""
    last_name = STAGE_NAMES[-1] if until is None else re.sub("[_+]", "-", until.lower())
    if last_name not in STAGE_NAMES:
        raise InputError(f"--until must be one of {', '.join(STAGE_NAMES)}, got '{until}'")
    if until and kind != GAUSSIAN:
        raise InputError(f"--until stops before the neural net that --{kind} asks for; give only one of them")
    skipped_names = STAGE_NAMES[STAGE_NAMES.index(last_name) + 1 :]
    return [stage for stage in STAGES if stage.name not in skipped_names and kind in stage.kinds]


def _prepare_corpus(
    sources: list[Utterance], lexicon_path: StrPath | None, jobs: int | None, progress: ProgressCallback
) -> tuple[list[Utterance], CorpusVocabulary, int]:
    """Screen `sources`, verbalize their numbers and segment long recordings.

    Return the resulting utterances, their vocabulary and the model's sample rate. The vocabulary is rebuilt only
    after a step that changed the transcripts.
    """
    sources, sample_rate, durations = screen_utterances(sources)
    vocabulary = build_vocabulary(get_texts(sources), lexicon_path)
    if vocabulary.source_lexicon:  # a graphemic model keeps its digits
        sources = spell_numbers(sources, vocabulary.source_lexicon, jobs)
        vocabulary = build_vocabulary(get_texts(sources), lexicon_path, previous=vocabulary)
    sources = segment_from_flat_start(sources, durations, vocabulary, FrontEnd(sample_rate), jobs, progress)
    vocabulary = build_vocabulary(get_texts(sources), lexicon_path, previous=vocabulary)
    return sources, vocabulary._replace(source_lexicon=None), sample_rate  # a large lexicon would stay in memory


def _format_model_summary(state: TrainingState) -> str:
    model = state.model
    encoder_name = model.scorer.get_info().get("encoder")
    return (
        f"Trained on {len(state.alignments):,} recordings "
        f"({count_minutes(state.alignments):,.1f} minutes at {model.front_end.sample_rate} Hz): "
        f"{len(model.phones) - len(SPECIAL_PHONES)} phones, {model.tree.state_count:,} tied states, "
        f"{len(model.gmms.weights):,} Gaussians"
        + (f", and a net on the encoder {encoder_name}." if encoder_name else ".")
    )
