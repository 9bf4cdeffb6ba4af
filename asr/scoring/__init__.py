"""Word error rate (WER) and error analysis, for strings or for the transcript files of any system."""

from asr.scoring.advice import advice
from asr.scoring.comparison import Comparison, Ranking, compare, rank
from asr.scoring.counts import ErrorCounts
from asr.scoring.score import Score
from asr.scoring.strings import wer
from asr.scoring.systems import score_files, score_systems

__all__ = [
    "Comparison",
    "ErrorCounts",
    "Ranking",
    "Score",
    "advice",
    "compare",
    "rank",
    "score_files",
    "score_systems",
    "wer",
]
