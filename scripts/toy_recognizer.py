"""The classic speech recognizer, whole and small, to be read from top to bottom.

    the best words = argmax  P(sound | words) · P(words)

MFCCs describe the sound. Each phone is a left-to-right HMM, trained by Baum-Welch. A lexicon joins phones into words,
a bigram gives P(words), and a Viterbi beam search finds the argmax. This script trains on the synthetic speech in
`data/`, recognizes other sentences by the same voices, and prints the word error rate.
"""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import librosa
import numpy as np
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

from asr.hmm import HMM, Emissions, Gaussian

DATA = Path(__file__).resolve().parent.parent / "data"
BOS = "<s>"
EOS = "</s>"
SILENCE = "<sil>"

# Chosen by training on four fifths of train.tsv and recognizing the rest.
EXTRA_VARIANCES = (1000, 500, 250, 125, 60, 30, 30)  # one for each iteration of Baum-Welch; see `train_acoustic_model`
LAST_EXTRA_VARIANCE = 10
ACOUSTIC_SCALE = 0.05  # frames are far from independent, so acoustic scores are scaled down against the bigram
WORD_WEIGHT = 0.0  # added for each word; a lower value gives fewer words
BEAM = 14.0

Words = tuple[str, ...]
States = tuple[int, ...]
Lexicon = dict[str, list[States]]  # each word's pronunciations, as the HMM states that they pass through
Bigram = dict[tuple[str, str], float]  # log P(second word | first word)


# 1. Features: the shape of the spectrum, every 10 ms.


def compute_features(path: Path) -> np.ndarray:
    """Return 40 MFCCs and their deltas over four frames, (frames, 80)."""
    samples, rate = librosa.load(path, sr=16000)
    mfccs = librosa.feature.mfcc(y=samples, sr=rate, n_mfcc=40, n_mels=40, n_fft=400, hop_length=160, htk=True).T
    mfccs -= mfccs.mean(axis=0)  # cepstral mean normalization: the channel adds a constant to every frame
    return np.hstack([mfccs, 4 * librosa.feature.delta(mfccs, width=5, axis=0)])


def read_corpus(path: Path) -> list[tuple[np.ndarray, Words]]:
    rows = csv.DictReader(path.read_text("utf-8").splitlines(), delimiter="\t")
    return [(compute_features(path.parent / row["path"]), tuple(row["text"].split())) for row in rows]


# 2. The lexicon: words are made of phones, and a phone of three states, for its beginning, middle and end.


def read_lexicon(path: Path) -> Lexicon:
    """Read one pronunciation per line. Phone p has the states 3p, 3p + 1 and 3p + 2; phone 0 is silence."""
    phone_ids = {SILENCE: 0}
    lexicon: Lexicon = {SILENCE: [(0, 1, 2)]}
    for word, *phones in map(str.split, path.read_text("utf-8").splitlines()):
        states = [3 * phone_ids.setdefault(phone, len(phone_ids)) + step for phone in phones for step in range(3)]
        lexicon.setdefault(word, []).append(tuple(states))
    return lexicon


# 3. The acoustic model. Phone boundaries are unknown, so Baum-Welch runs on whole sentences: embedded training.


class AcousticModel(NamedTuple):
    gaussians: Gaussian  # b_j(x) for each state j
    self_loops: np.ndarray  # a_jj. With the rest of its probability, a state moves on to the next.


def build_sentence_hmm(
    words: Words, lexicon: Lexicon, self_loops: np.ndarray
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Concatenate phone HMMs for silence, any pronunciation of each of `words`, and silence.

    Return the phone state behind each of the sentence's N states, then π and a, which have an extra final state.
    """
    tokens = [SILENCE, *words, SILENCE]
    states = [state for token in tokens for variant in lexicon[token] for state in variant]
    a = np.zeros((len(states) + 1, len(states) + 1))
    a[-1, -1] = 1
    j = len(states)
    next_word_probs = a[-1].copy()  # the transitions out of the current token; the HMM is built backward
    for token in reversed(tokens):
        entry_probs = []
        for variant in reversed(lexicon[token]):
            next_state_probs = next_word_probs
            for state in reversed(variant):
                j -= 1
                self_loop = np.eye(1, len(a), j)[0]
                a[j] = self_loops[state] * self_loop + (1 - self_loops[state]) * next_state_probs
                next_state_probs = self_loop
            entry_probs.append(next_state_probs)
        next_word_probs = np.mean(entry_probs, axis=0)  # the pronunciations are equally likely
    return states, next_word_probs, a  # the transitions into the first token are π


@dataclass
class PrecomputedEmissions(Emissions):
    """A table of log b_j(x_t), so that copies of a state share one Gaussian. An observation is a frame index."""

    log_b: np.ndarray  # (frames, states)

    @property
    def states(self) -> int:
        return self.log_b.shape[1]

    def log_densities(self, x: np.ndarray) -> np.ndarray:
        return self.log_b[x]


def run_e_step(
    x: np.ndarray, words: Words, lexicon: Lexicon, model: AcousticModel
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return, for one sentence, γ_t(j) and Σ_t ξ_t(j, j) for each phone state j, and log P(x | words)."""
    states, start, a = build_sentence_hmm(words, lexicon, model.self_loops)
    # One more frame, which only the final state can emit, makes every path go through the whole sentence.
    log_b = np.full((len(x) + 1, len(a)), -np.inf)
    log_b[:-1, :-1] = model.gaussians.log_densities(x)[:, states]
    log_b[-1, -1] = 0
    hmm = HMM(start, a, PrecomputedEmissions(log_b))
    frames = np.arange(len(log_b))
    log_alpha = hmm.log_alpha(frames)
    log_beta = hmm.log_beta(frames)
    log_p = logsumexp(log_alpha[-1])
    gamma = np.exp(log_alpha + log_beta - log_p)  # γ_t(j) = α_t(j) β_t(j) / P(x)
    # Σ_t ξ_t(j, j) = Σ_t α_t(j) a_jj b_j(x_{t+1}) β_{t+1}(j) / P(x)
    self_loop_counts = a.diagonal() * np.exp(log_alpha[:-1] + log_b[1:] + log_beta[1:] - log_p).sum(axis=0)
    state_map = np.eye(model.gaussians.states)[states]  # all copies of a phone's state pool their counts
    return gamma[:-1, :-1] @ state_map, self_loop_counts[:-1] @ state_map, log_p


def train_acoustic_model(corpus: list[tuple[np.ndarray, Words]], lexicon: Lexicon) -> AcousticModel:
    """Run Baum-Welch from a flat start, at which every state has the mean and variance of all the speech.

    A decreasing constant is added to the variances, so that loudness and the spectral envelope decide the alignment.
    The higher MFCCs have little variance and follow the pitch, so states would otherwise model voices, not phones.
    """
    frames = np.concatenate([x for x, _ in corpus])
    state_count = 1 + max(max(variant) for variants in lexicon.values() for variant in variants)
    gamma = np.ones((len(frames), state_count))
    self_loops = np.full(state_count, 0.5)
    self_loops[:3] = 0.85  # silence is longer than a phone
    for iteration, extra_variance in enumerate(EXTRA_VARIANCES, 1):
        gaussians = Gaussian.estimate(frames, gamma)  # each state's mean and variance, with the frames weighted by γ
        model = AcousticModel(Gaussian(gaussians.means, gaussians.variances + extra_variance), self_loops)
        gammas, self_loop_counts, log_ps = zip(
            *(run_e_step(x, words, lexicon, model) for x, words in corpus), strict=True
        )
        gamma = np.concatenate(gammas)
        self_loops = (sum(self_loop_counts) + 1) / (
            gamma.sum(axis=0) + 2
        )  # a_jj = Σ ξ(j, j) / Σ γ(j), kept away from 0 and 1
        print(f"Baum-Welch iteration {iteration}: log likelihood {sum(log_ps) / len(frames):.1f} a frame")
    # At the end, full covariances model the correlations between MFCCs.
    gaussians = Gaussian.estimate(frames, gamma, full=True)
    covariances = gaussians.variances + LAST_EXTRA_VARIANCE * np.eye(frames.shape[1])
    return AcousticModel(Gaussian(gaussians.means, covariances), self_loops)


# 4. The language model: how likely each word is after the one before.


def estimate_bigram(sentences: Sequence[Words], lexicon: Lexicon, pseudocount: float = 0.1) -> Bigram:
    """Estimate a bigram with additive smoothing: `pseudocount` leaves some probability for unseen word pairs."""
    words = [word for word in lexicon if word != SILENCE]
    counts = Counter[tuple[str, str]]()
    for sentence in sentences:
        counts.update(pairwise([BOS, *sentence, EOS]))
    bigram: Bigram = {}
    for first in [BOS, *words]:
        row = {second: counts[first, second] + pseudocount for second in [*words, EOS]}
        bigram |= {(first, second): np.log(count / sum(row.values())) for second, count in row.items()}
    return bigram


# 5. The search: Viterbi through all sentences at once, by passing tokens from state to state.


class Token(NamedTuple):
    score: float  # δ: the log probability of the best path to here
    words: Words  # the word history of that path, from <s> on


# The latest word, the HMM states of that word or of the silence after it, and a position in those states.
SearchState = tuple[str, States, int]


def pass_tokens(
    tokens: dict[SearchState, Token], stay: list[float], leave: list[float]
) -> Iterator[tuple[SearchState, Token]]:
    """Yield each transition of `tokens` within a word, scored δ_{t-1}(i) + log a_ij."""
    for (word, states, position), (score, words) in tokens.items():
        yield (word, states, position), Token(score + stay[states[position]], words)
        if position + 1 < len(states):
            yield (word, states, position + 1), Token(score + leave[states[position]], words)


def start_words(
    word_ends: list[Token], lexicon: Lexicon, bigram: Bigram, word_weight: float
) -> Iterator[tuple[SearchState, Token]]:
    """Yield each transition from `word_ends` into the first state of a word, scored with the bigram."""
    for score, words in word_ends:
        for word, variants in lexicon.items():
            for states in variants:
                if word == SILENCE:  # which does not enter the word history
                    yield (words[-1], states, 0), Token(score, words)
                else:
                    yield (word, states, 0), Token(score + bigram[words[-1], word] + word_weight, (*words, word))


def decode_utterance(
    scores: np.ndarray,
    self_loops: np.ndarray,
    lexicon: Lexicon,
    bigram: Bigram,
    *,
    acoustic_scale: float = ACOUSTIC_SCALE,
    word_weight: float = WORD_WEIGHT,
    beam: float = BEAM,
) -> tuple[Words, float]:
    """Return the best words for `scores`, which holds log b_j(x_t) as (frames, states), and the score of their path."""
    stay, leave = (acoustic_scale * np.log([self_loops, 1 - self_loops])).tolist()
    tokens: dict[SearchState, Token] = {}
    word_ends = [Token(0.0, (BOS,))]
    for log_b in (acoustic_scale * scores).tolist():
        # δ_t(j) = max_i [δ_{t-1}(i) + log a_ij] + log b_j(x_t): of the tokens that reach a state, the best is kept.
        arrived: dict[SearchState, Token] = {}
        transitions = chain(pass_tokens(tokens, stay, leave), start_words(word_ends, lexicon, bigram, word_weight))
        for search_state, (score, words) in transitions:
            _, states, position = search_state
            delta = score + log_b[states[position]]
            if search_state not in arrived or delta > arrived[search_state].score:
                arrived[search_state] = Token(delta, words)
        # Beam pruning: a token far below the best is unlikely to end on the best path.
        best = max(arrived.values())
        tokens = {search_state: token for search_state, token in arrived.items() if token.score >= best.score - beam}
        word_ends = [
            Token(score + leave[states[position]], words)
            for (_, states, position), (score, words) in tokens.items()
            if position + 1 == len(states) and score >= best.score - beam / 2  # each starts many tokens, so keep fewer
        ]
    ends = [Token(score + bigram[words[-1], EOS], words) for score, words in word_ends]
    score, words = max(ends or tokens.values())  # the audio may stop in the middle of a word
    return words[1:], score


# 6. The word error rate: the fewest substitutions, deletions and insertions, over the number of reference words.


def count_word_errors(reference: Words, hypothesis: Words) -> int:
    row = list(range(len(hypothesis) + 1))  # edit distances to each prefix of `hypothesis`
    for reference_word in reference:
        previous_row = row
        row = [previous_row[0] + 1]
        for index, hypothesis_word in enumerate(hypothesis):
            row.append(
                min(
                    previous_row[index] + (reference_word != hypothesis_word),
                    previous_row[index + 1] + 1,
                    row[index] + 1,
                )
            )
    return row[-1]


def main() -> None:
    lexicon = read_lexicon(DATA / "lexicon.txt")
    corpus = read_corpus(DATA / "train.tsv")
    model = train_acoustic_model(corpus, lexicon)
    bigram = estimate_bigram([words for _, words in corpus], lexicon)
    error_count = word_count = 0
    for x, reference in read_corpus(DATA / "test.tsv"):
        hypothesis, _ = decode_utterance(model.gaussians.log_densities(x), model.self_loops, lexicon, bigram)
        error_count += count_word_errors(reference, hypothesis)
        word_count += len(reference)
        print(" ".join(hypothesis), *([] if hypothesis == reference else [f"  (reference: {' '.join(reference)})"]))
    print(f"WER {error_count / word_count:.1%}: {error_count} of {word_count} words")


if __name__ == "__main__":
    with threadpool_limits(1):  # on such small matrices, BLAS's threads mostly wait for each other
        main()
