"""Validation: splitting off held-out speech, tuning the decoding weights on it, and estimating the error rates."""

from collections import Counter
from dataclasses import replace

import numpy as np

from asr.decoder.batching import group_by_speaker
from asr.decoder.lattice import Lattice
from asr.model.record import Model
from asr.recognizer import Recognizer
from asr.scoring import Score, wer
from asr.text.tokenizer import is_tag
from asr.training.data.dataset import FRAMES_PER_MINUTE, Utterances, count_frames, iter_batches
from asr.training.state import TrainingState
from asr.training.tuning import tune_weights

MIN_UTTERANCES_FOR_VALIDATION = 13
_MIN_SPEAKERS_FOR_SPEAKER_SPLIT = 50
_HIGH_WER = 0.1  # above this, the summary recommends --pretrained
_HIGH_OOV_RATE = 0.05  # above this, the summary gives the OOV rate


def split_held_out(utterances: Utterances, fraction: float, max_minutes: float) -> tuple[Utterances, Utterances]:
    """Return a training split, and a held-out split with about `fraction` of the speech, up to `max_minutes`.

    With many named speakers, whole speakers are held out. A corpus that is too small has no held-out split.
    """
    if len(utterances) < MIN_UTTERANCES_FOR_VALIDATION:
        return utterances, ()
    shuffled = [utterances[index] for index in np.random.default_rng(0).permutation(len(utterances))]
    speaker_frames = Counter[str | None]()
    for utterance in shuffled:
        speaker_frames[utterance.source.speaker] += utterance.frame_count
    is_speaker_split = len(speaker_frames) >= _MIN_SPEAKERS_FOR_SPEAKER_SPLIT and None not in speaker_frames
    if is_speaker_split:
        # Start at the median speaker, so as to hold out neither a dominant speaker nor only the smallest ones.
        descending = sorted(speaker_frames, key=speaker_frames.__getitem__)[::-1]
        ranks = {speaker: rank for rank, speaker in enumerate(descending)}
        shuffled.sort(key=lambda utterance: (ranks[utterance.source.speaker] - len(ranks) // 2) % len(ranks))
    target_frames = int(min(fraction * count_frames(utterances), max_minutes * FRAMES_PER_MINUTE))
    selected = next(iter_batches(shuffled, target_frames))
    if is_speaker_split:
        speaker_ids = {utterance.speaker_id for utterance in selected}
        selected = [utterance for utterance in shuffled if utterance.speaker_id in speaker_ids]
    # Split by audio, so that a recording which is listed twice is never in both splits.
    held_out_audio = {utterance.source.audio for utterance in selected}
    training = [utterance for utterance in utterances if utterance.source.audio not in held_out_audio]
    held_out = [utterance for utterance in utterances if utterance.source.audio in held_out_audio]
    return (training, held_out) if training else (utterances, ())


def tune_and_validate(state: TrainingState) -> TrainingState:
    """Tune the decoding weights and estimate the WER on the held-out split, then merge it into the training split."""
    validator = Validator(state)
    score = None
    if state.held_out and validator.can_tune:
        model, score = validator.tune_model(state.build_model())
        state = replace(state, decoding_weights=model.weights)
    return replace(
        state,
        utterances=[*state.utterances, *state.held_out],
        held_out=(),
        alignments={},
        validation_summary=validator.format_summary(score),
    )


class Validator:
    """Decodes the held-out split. The WER is unbiased only if the language model was not trained on its text."""

    def __init__(self, state: TrainingState) -> None:
        assert state.language
        self._lm = state.language.build_subset_lm(utterance.corpus_index for utterance in state.utterances)
        self.is_unbiased = not state.language.lm_contains_transcripts
        self.can_tune = self.is_unbiased or self._lm.order == 1  # a leaked word list biases the WER, not the weights
        self._workers = state.dataset.workers
        held_out = {utterance.source.audio: utterance for utterance in state.held_out}.values()  # without duplicates
        self._sources = [utterance.source for utterance in held_out]
        sentences = (state.language.vocabulary.sentences[utterance.corpus_index] for utterance in held_out)
        self._reference_words = [[word for word in sentence if not is_tag(word)] for sentence in sentences]
        training_speakers = {utterance.source.speaker for utterance in state.utterances} | {None}
        self._has_unseen_speakers = training_speakers.isdisjoint(
            utterance.source.speaker for utterance in state.held_out
        )
        self._embedding_cache = state.embedding_cache
        self._has_open_vocabulary = state.language.has_open_vocabulary

    def tune_model(self, model: Model) -> tuple[Model, Score]:
        """Return `model` with tuned decoding weights, if `can_tune`, and its score on the held-out split."""
        recognizer = Recognizer(replace(model, lm=self._lm))
        lattices = self._generate_lattices(recognizer)
        references = list(map(" ".join, self._reference_words))
        if not self.can_tune:
            return model, wer(references, [recognizer.vocabulary.format_units(lattice.units) for lattice in lattices])
        weights, hypotheses = tune_weights(model.weights, recognizer.vocabulary, lattices, references)
        return replace(model, weights=weights), wer(references, hypotheses)

    def _generate_lattices(self, recognizer: Recognizer) -> list[Lattice]:
        """Decode each held-out utterance as one segment, adapting to named speakers as recognition does."""
        workers = self._workers
        decoder = recognizer.decoder
        front_end = recognizer.model.acoustic.front_end
        segments = list(workers.map(lambda source: front_end.read_utterance(source.audio, quiet=True), self._sources))
        speakers = [source.speaker or None for source in self._sources]
        groups = group_by_speaker(speakers)
        recordings_by_speaker = ([[segments[index]] for index in indices] for indices in groups.values())
        transforms = workers.map(lambda group: decoder.adapt_to_recordings(group, workers), recordings_by_speaker)
        speaker_transforms = dict(zip(groups, transforms, strict=True))

        def generate_lattice(index: int) -> Lattice:
            segment = segments[index]
            if self._embedding_cache:  # later stages train on this speech, and then find it in the cache
                segment = self._embedding_cache.encode_segment(segment)
            speaker = speakers[index]
            return decoder.generate_lattice(segment, speaker_transforms[speaker] if speaker else None, workers)

        return list(workers.map(generate_lattice, range(len(segments))))

    def format_summary(self, score: Score | None) -> str:
        """Describe the held-out `score` for the user, with advice. `score` is None if nothing was decoded."""
        if not self.is_unbiased:
            return (
                "No WER is estimated: --lm seems to be made from these transcripts, so the figure would be far too "
                "low. Run asr evaluate on recordings whose text it has not seen."
            )
        if score is None or not score.words:
            return "There are too few recordings to estimate a WER."
        low, high = score.interval
        text = f"Estimated WER: {score.rate:.1%}" + (f" ({low:.1%} to {high:.1%})" if score.has_interval else "")
        text += f" on {score.words:,} held-out words"
        text += " of other speakers." if self._has_unseen_speakers else "; expect more errors from new speakers."
        text += f" Estimated CER: {score.character_rate:.1%}."
        known_words = set(self._lm.words)
        oov_rate = sum(word not in known_words for words in self._reference_words for word in words) / score.words
        if oov_rate > _HIGH_OOV_RATE and self._has_open_vocabulary:
            text += f" {oov_rate:.0%} of the words were new, and had to be spelled."
        elif oov_rate > _HIGH_OOV_RATE:
            text += f" {oov_rate:.0%} of the words were unknown: give --lm a model of more text (asr lm)."
        if score.rate > _HIGH_WER and not self._embedding_cache:
            text += " For fewer errors, train with --pretrained."
        return text
