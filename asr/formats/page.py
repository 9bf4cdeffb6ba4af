"""The error report as one self-contained HTML page."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

import jinja2
import numpy as np
import soundfile

from asr.audio import AUDIO_SUFFIXES, Clip, open_audio
from asr.errors import InputError
from asr.formats import score_text
from asr.scoring import Score, advice, rank
from asr.scoring.blocks import split_into_blocks
from asr.scoring.score import WordPair, classify_error
from asr.support.arguments import check_argument_types
from asr.support.files import StrPath
from asr.support.outputs import write_text

MAX_EMBEDDED_BYTES = 20_000_000  # of base64 audio in the page; about an hour of speech
MAX_EMBEDDED_SECONDS = 300  # of one recording, so that it cannot use all of those bytes
BLOCK_WORDS = 50  # a long utterance is shown below the table, in blocks of this length
SAMPLE_RATE = 16_000
HISTOGRAM_BINS = ["0", *(f"≤{percent}" for percent in range(10, 100, 10)), ">90"]  # of an utterance's WER

type Run = str | WordPair  # consecutive correct words joined by spaces, or one error


@check_argument_types
def write_page(path: StrPath, scores: Mapping[str, Score]) -> None:
    """Write the report on the named `scores` to `path`. Several scores must have the same references."""
    ranking = None
    if len(scores) > 1:
        ranking = rank(dict(zip(_strip_common_directories(list(scores)), scores.values(), strict=True)))
        scores = ranking.scores
    systems = list(scores.values())
    best = systems[0]
    audio_urls = _build_audio_urls(best, Path(path).resolve().parent)
    embedded_count = sum(url.startswith("data:") for url in audio_urls.values())
    speakers = _list_speakers(best)
    rows = [
        [best.get_utterance_name(index), speakers[index], audio_urls.get(index), *_build_alignments(systems, index)]
        for index in best.worst
    ]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    assets = {name: files(__package__).joinpath(f"page.{name}").read_text("utf-8") for name in ("html", "css", "js")}
    html = environment.from_string(assets["html"]).render(
        assets=assets,
        scores=scores,
        labels=list(scores),
        ranking=ranking,
        rows=rows,
        word_counts=best.utterance_words[best.worst].tolist(),
        audio={"embedded": embedded_count, "linked": len(audio_urls) - embedded_count, "max_bytes": MAX_EMBEDDED_BYTES},
        score_text=score_text,
        advice=advice,
        classify_error=classify_error,
        compute_histogram=_compute_histogram,
    )
    write_text(path, html)


def _strip_common_directories(names: list[str]) -> list[str]:
    while len({name.partition("/")[0] for name in names}) == 1 and all("/" in name.rstrip("/") for name in names):
        names = [name.partition("/")[2] for name in names]
    return names


def _list_speakers(score: Score) -> Sequence[str | None]:
    """Return the speaker of each utterance. The speakers of one with several segments are joined by commas."""
    utterances = score.pairs.hypothesis_segments or score.pairs.reference_segments
    if not utterances:
        return score.pairs.speakers or [None] * score.utterances
    return [
        ", ".join(dict.fromkeys(segment.speaker for segment in segments if segment.speaker)) for segments in utterances
    ]


def _build_alignments(systems: list[Score], index: int) -> list[list[list[Run]]]:
    """Return each system's blocks of utterance `index`.

    The blocks have equal lengths, so that each fits the screen even where some system has no correct word.
    """
    alignments = split_into_blocks(systems, index, BLOCK_WORDS, between_matches=False)
    return [list(map(_merge_correct_words, blocks)) for blocks in alignments]


def _merge_correct_words(alignment: list[WordPair]) -> list[Run]:
    runs: list[Run] = []
    for is_correct, pairs in groupby(alignment, lambda pair: pair[0] == pair[1]):
        if is_correct:
            runs.append(" ".join([word for word, _ in pairs]))
        else:
            runs += pairs
    return runs


def _compute_histogram(score: Score) -> dict[str, int]:
    """Return the number of utterances in each of `HISTOGRAM_BINS`."""
    tenths = -(-10 * score.utterance_errors // np.maximum(score.utterance_words, 1))  # rounded up
    counts = np.bincount(np.minimum(tenths, len(HISTOGRAM_BINS) - 1), minlength=len(HISTOGRAM_BINS))
    return dict(zip(HISTOGRAM_BINS, counts.tolist(), strict=True))


def _build_audio_urls(score: Score, page_directory: Path) -> dict[int, str]:
    """Return a URL for each utterance whose audio file exists, by utterance index.

    The worst utterances get data URLs, up to `MAX_EMBEDDED_BYTES`. The rest get links to their files.
    """
    urls = {}
    remaining_bytes = MAX_EMBEDDED_BYTES
    for index in score.worst if score.pairs.audio else ():
        audio = score.pairs.audio[index]
        name = os.fspath(audio.path if isinstance(audio, Clip) else audio).replace("\\", "/")
        path = score.pairs.audio_directory / name
        if path.suffix.lower() not in AUDIO_SUFFIXES or not path.is_file():
            continue
        clip = replace(audio, path=path) if isinstance(audio, Clip) else None
        data_url = _encode_data_url(clip or path) if remaining_bytes > 0 else ""
        remaining_bytes -= len(data_url)
        if data_url and remaining_bytes >= 0:
            urls[index] = data_url
        else:
            urls[index] = _build_file_url(path.resolve(), clip, page_directory)
    return urls


def _encode_data_url(audio: Path | Clip) -> str:
    """Return `audio` as a data URL of MP3, which every browser plays, or "" if it is too long or unreadable."""
    buffer = io.BytesIO()
    try:
        with soundfile.SoundFile(buffer, "w", SAMPLE_RATE, 1, format="MP3", compression_level=0.85) as mp3:
            for block in open_audio(audio, SAMPLE_RATE, quiet=True):
                if mp3.frames + len(block) > MAX_EMBEDDED_SECONDS * SAMPLE_RATE:
                    return ""
                mp3.write(block.clip(-1, 1))
    except InputError:
        return ""
    return "data:audio/mpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _build_file_url(path: Path, clip: Clip | None, page_directory: Path) -> str:
    """Return the URL of `path`, relative to `page_directory` if possible, with a media fragment for `clip`."""
    if path.drive == page_directory.drive:
        url = quote(os.fsencode(Path(os.path.relpath(path, page_directory)).as_posix()))
    else:
        url = path.as_uri()
    if clip is None:
        return url
    return f"{url}#t={clip.start},{clip.end}" if clip.end else f"{url}#t={clip.start}"
