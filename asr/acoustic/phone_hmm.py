"""One phone of an acoustic model, as an `asr.hmm.HMM`."""

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import WORD_POSITION_COUNT
from asr.acoustic.tree import look_up_states
from asr.errors import InputError
from asr.hmm import HMM, GaussianMixture


def find_tied_states(model: AcousticModel, phone: str, left: str, right: str) -> np.ndarray:
    """Return the tied state of each HMM state of `phone`, inside a word and between the phones `left` and `right`."""
    for name in (phone, left, right):
        if name not in model.phones:
            raise InputError(f"the model has no phone '{name}'; choose from {' '.join(model.phones)}")
    left_phone, center_phone, right_phone = map(model.phones.index, (left, phone, right))
    symbol = center_phone * WORD_POSITION_COUNT
    contexts = [[left_phone, symbol, right_phone, hmm_state] for hmm_state in range(model.states_per_phone)]
    return look_up_states(model.tree, np.array(contexts, np.int16))


def build_phone_hmm(model: AcousticModel, phone: str, left: str, right: str) -> HMM:
    """Build the HMM of `phone` between `left` and `right`. With no next phone to enter, its last state is absorbing."""
    states = find_tied_states(model, phone, left, right)
    self_loops = np.append(model.self_loops[states[:-1]], 1)
    transitions = np.diag(self_loops) + np.diag(1 - self_loops[:-1], 1)
    # Smaller mixtures are padded with copies of their last Gaussian, at weight 0.
    gmms = model.gmms
    sizes = np.diff(gmms.state_offsets)[states, None]
    components = np.arange(sizes.max())
    gaussians = gmms.state_offsets[states, None] + np.minimum(components, sizes - 1)
    weights = np.where(components < sizes, gmms.weights[gaussians].astype(np.float64), 0)
    weights /= weights.sum(axis=1, keepdims=True)
    emissions = GaussianMixture(weights, gmms.means[gaussians], gmms.variances[gaussians])
    state_names = [f"{phone}_{index + 1}" for index in range(len(states))]
    return HMM(np.eye(len(states))[0], transitions, emissions, state_names=state_names)
