"""Fine-tuning any neural scorer on one speaker's transcribed speech, for `asr adapt`. It needs no PyTorch."""

from dataclasses import replace
from functools import singledispatch

from asr.acoustic.encoder_head import EncoderHeadScorer
from asr.acoustic.scorer import AcousticScorer
from asr.acoustic.tdnn import TdnnScorer
from asr.training.data.dataset import Utterances
from asr.training.neural.embedding_cache import open_embedding_cache
from asr.training.neural.encoder_stages import adapt_encoder_head
from asr.training.neural.tdnn_adaptation import adapt_tdnn
from asr.training.neural.tdnn_examples import TdnnExamples
from asr.training.state import TrainingState


@singledispatch
def adapt_net(net: AcousticScorer | None, state: TrainingState) -> tuple[AcousticScorer | None, Utterances]:
    """Return `net`, which is `state.model.net`, after fine-tuning, and the utterances that it was tuned on.

    A scorer with `adapts_to_speaker` needs `state.alignments`; any other aligns `state.utterances` itself. None, or a
    scorer with no registered trainer, is returned unchanged.
    """
    return net, list(state.alignments)


@adapt_net.register
def _adapt_tdnn(net: TdnnScorer, state: TrainingState) -> tuple[AcousticScorer, Utterances]:
    return adapt_tdnn(net, TdnnExamples(state), state.dataset.workers, state.progress), list(state.alignments)


@adapt_net.register
def _adapt_encoder_head(net: EncoderHeadScorer, state: TrainingState) -> tuple[AcousticScorer, Utterances]:
    with open_embedding_cache(net.encoder, state.dataset) as cache:
        return adapt_encoder_head(replace(state, embedding_cache=cache))
