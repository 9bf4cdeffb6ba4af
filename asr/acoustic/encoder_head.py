"""The scorer of `--pretrained` models: a small TDNN head on a frozen pretrained encoder, run in NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from types import ModuleType
from typing import Any

import numpy as np

from asr.acoustic.scorer import AcousticScorer, PreparedFrames, PruningConfig
from asr.acoustic.tdnn import apply_residual_layers
from asr.errors import InputError
from asr.features.frontend import Observations, SpeechSegment
from asr.pretrained.encoder import PretrainedEncoder, TextDecoder, convert_samples_to_frames
from asr.support.arrays import check_float_array


@dataclass(frozen=True)
class EncoderHeadScorer(AcousticScorer):
    """A linear input layer, residual TDNN layers, and a linear output layer over the tied states.

    It reads the last `input_dim` columns of an embedding: all of the encoder's layers, or only the deepest ones.
    """

    adapts_to_speaker = False
    pruning = PruningConfig(21.0, 150, 4.0)  # the scores are so peaked that the correct path can fall far behind

    encoder: PretrainedEncoder  # a model directory stores its identity, not its weights
    input_mean: np.ndarray  # (input_dim,)
    input_scale: np.ndarray  # (input_dim,) the inverse standard deviation, times the weight of the encoder's layer
    input_weights: np.ndarray  # (input_dim, hidden_dim)
    hidden_weights: np.ndarray  # (layers, 3 · hidden_dim, hidden_dim)
    biases: np.ndarray  # (layers, hidden_dim)
    output_weights: np.ndarray  # (hidden_dim, states)
    output_bias: np.ndarray  # (states,), with each state's log prior subtracted

    @property
    def frame_rate(self) -> float:
        return self.encoder.frame_rate

    @property
    def context_seconds(self) -> float:
        return self.encoder.context_seconds

    @property
    def is_batched(self) -> bool:
        return self.encoder.is_batched

    def encode_segments(self, segments: Sequence[SpeechSegment], sample_rate: int) -> list[SpeechSegment]:
        outputs = self.encoder.encode([segment.samples for segment in segments], sample_rate)
        return [segment._replace(encoder_output=output) for segment, output in zip(segments, outputs, strict=True)]

    def prepare_frames(self, observations: Observations) -> PreparedFrames:
        embeddings = observations.encoder_output
        if embeddings is None:
            (embeddings,) = self.encoder.encode([observations.samples], observations.sample_rate)
        positions = convert_samples_to_frames(self.encoder, observations.center_samples, observations.sample_rate)
        return PreparedFrames(self.forward_hidden(self.normalize_embeddings(embeddings)), positions)

    def normalize_embeddings(self, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings[:, -len(self.input_mean) :] - self.input_mean) * self.input_scale

    def forward_hidden(
        self, inputs: np.ndarray, xp: ModuleType = np, dropout: Callable[[np.ndarray], np.ndarray] = lambda x: x
    ) -> np.ndarray:
        """Map normalized embeddings to the last hidden layer. Training passes `autograd.numpy` as `xp`."""
        dilations = [1] * len(self.hidden_weights)
        x = inputs @ self.input_weights
        return dropout(apply_residual_layers(x, self.hidden_weights, self.biases, dilations, xp, dropout))

    def compute_scores(self, frames: np.ndarray) -> np.ndarray:
        return frames @ self.output_weights + self.output_bias

    def score_embeddings(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the scores for all of the encoder's frames, (frames, states)."""
        return self.compute_scores(self.forward_hidden(self.normalize_embeddings(embeddings)))

    def load(self) -> None:
        if len(self.input_mean) not in accumulate(reversed(self.encoder.load().layer_dims)):
            problem = "is not the encoder that the model's net reads; restore its model.json"
            raise InputError(problem, self.encoder.identity.name)

    def check_installation(self, *, needs_text_decoder: bool) -> None:
        self.encoder.check_installation(needs_text_decoder=needs_text_decoder)

    def create_text_decoder(self) -> TextDecoder | None:
        return self.encoder.create_text_decoder()

    def get_info(self) -> dict[str, Any]:
        identity = self.encoder.identity
        return super().get_info() | {"encoder": identity.name, "encoder_checksum": identity.checksum}

    def get_arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in super().get_arrays().items() if name != "encoder"}

    def validate_arrays(self, state_count: int) -> None:
        check_float_array("entry", self.input_weights, (None, None))
        input_dim, hidden_dim = self.input_weights.shape
        layer_count = len(self.hidden_weights)
        check_float_array("mean", self.input_mean, (input_dim,))
        check_float_array("scale", self.input_scale, (input_dim,))
        check_float_array("layers", self.hidden_weights, (layer_count, 3 * hidden_dim, hidden_dim))
        check_float_array("biases", self.biases, (layer_count, hidden_dim))
        check_float_array("output", self.output_weights, (hidden_dim, state_count))
        check_float_array("output_bias", self.output_bias, (state_count,))
