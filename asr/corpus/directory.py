"""A directory as a corpus: walking it to find its listings, or the sidecar transcripts of its audio."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from asr.annotations.parsing import warn_skipped
from asr.annotations.tier_names import TierError
from asr.corpus.kaldi import KALDI_FILES
from asr.corpus.line_files import read_head_lines
from asr.corpus.listings import is_listing, read_listing
from asr.corpus.manifest import detect_headerless_separator
from asr.corpus.pairing import TIER_SUFFIXES, CorpusIndex, pair_sidecars
from asr.corpus.paths import AUDIO_DIRECTORY_NAMES, TEXT_SUFFIXES, AudioLocator, is_audio, list_directory, walk_files
from asr.corpus.sidecars import SidecarScan
from asr.corpus.splits import has_split_labels, has_split_names, infer_split, select_split_paths, select_split_rows
from asr.corpus.utterance import Utterance
from asr.corpus.word_directories import read_word_directories
from asr.errors import InputError, format_truncated_list

log = logging.getLogger(__name__)

_MAIN_LISTING_STEMS = ("wav", "metadata", "manifest", "validated")  # wav is Kaldi's wav.scp
_NON_SPEAKER_NAME = re.compile(
    "|".join(AUDIO_DIRECTORY_NAMES)
    + r"|data|media|sounds?|flac|mp3|wav\d\d(_silence_trimmed)?|eafs?|elan|annotations?|transcripts?"
)
_NO_AUDIO_MESSAGE = "holds no audio files (.wav, .flac, .mp3, .ogg and the like); check the name"

type _ListingFinder = Callable[[Path, list[Path]], list[Path]]  # from a directory and its files to its listings


def read_transcribed_audio(root: Path, split: str | None, tier: str | None) -> list[Utterance]:
    """Return the utterances under `root` that have both audio and text, in `split` or, if it is None, in all splits.

    Audio with no transcript and transcripts with no audio are named in warnings.
    """
    scan = _DirectoryScan(root, split, tier, _find_listings, require_text=True)
    if not scan.utterances and not scan.errors:  # recognizers write headerless listings too, so those come last
        scan = _DirectoryScan(root, split, tier, _find_headerless_listings, require_text=True)
    _report_errors(scan)
    if not scan.utterances:
        return _read_without_transcripts(root, split, scan)
    tier_files = (path for path in walk_files(root) if path.suffix.lower() in TIER_SUFFIXES)
    if tier and not scan.index.matched_transcripts and not any(tier_files):
        warn_unused_tier(tier, root)
    used_paths = {path.resolve() for path in {utterance.path for utterance in scan.utterances}}
    warn_skipped((path for path in scan.untranscribed_paths if path.resolve() not in used_paths), "transcript", root)
    warn_skipped(scan.list_orphan_transcripts(), "audio", root)
    return scan.utterances


def _report_errors(scan: SidecarScan) -> None:
    """Log the errors of `scan`. If it found no utterances, raise its only error or its first `TierError`."""
    if not scan.utterances and len(scan.errors) == 1:
        raise scan.errors[0]
    for error in scan.errors:
        if not isinstance(error, TierError):
            log.error("%s", error)
        elif scan.utterances:  # like audio with no transcript, the file is named and skipped
            log.warning("%s", error)
    tier_errors = [error for error in scan.errors if isinstance(error, TierError)]
    if tier_errors and not scan.utterances:
        raise tier_errors[0]


def _read_without_transcripts(root: Path, split: str | None, scan: SidecarScan) -> list[Utterance]:
    """Read `root` as one directory for each word, or raise an error that says why `scan` found no utterances."""
    if not scan.errors:
        if not scan.untranscribed_paths:
            if orphans := scan.list_orphan_transcripts():
                problem = f"holds no audio files for its transcripts ({format_truncated_list(orphans)})"
                raise InputError(
                    f"{problem}; put the recordings beside them, or name the directory that holds both", root
                )
            raise InputError(_NO_AUDIO_MESSAGE, root)
        second_level = sorted(path for path in walk_files(root) if path.parent.parent == root and is_audio(path))
        names = {path.parent.name for path in second_level}
        is_flat = sum(not infer_split(name) for name in names) > 1  # next to bus/ and car/, train/ is a word too
        if utterances := read_word_directories(root, second_level if is_flat else scan.untranscribed_paths, split):
            return utterances
    problem = "has no usable transcripts for its recordings"
    unpaired = [
        str(path.relative_to(root)) for path in scan.unpaired_files if not path.name.lower().startswith("readme")
    ]
    if unpaired:
        problem += f" (none of them pairs with {format_truncated_list(unpaired)})"
    remedy = "put a.txt beside a.wav or in a parallel directory, or add a TSV with the columns path and text"
    raise InputError(f"{problem}; {remedy}", root)


def warn_unused_tier(tier: str, corpus_path: Path) -> None:
    """Warn that `tier` does not apply. This is not an error, as one command may name several corpora."""
    log.warning("%s: has no tiers, so --tier %s does nothing here", corpus_path, tier)


def read_all_audio(root: Path, tier: str | None) -> list[Utterance]:
    """Return every audio file under `root`, sorted by path, with the corpus's texts, speakers and times."""
    scan = _DirectoryScan(root, None, tier, _find_listings, require_text=False)
    files = sorted(walk_files(root))
    audio_paths = {path.resolve(): path for path in filter(is_audio, files)}
    by_recording = defaultdict(list)
    for utterance in scan.utterances:
        by_recording[utterance.path.resolve()].append(utterance)
    utterances = []
    for resolved_path, path in audio_paths.items():
        listed = by_recording.pop(resolved_path, [Utterance(path, str(path))])
        whole_files = [replace(utterance, path=path, name=str(path)) for utterance in listed if not utterance.is_clip]
        utterances += whole_files[:1] + [utterance for utterance in listed if utterance.is_clip]
    external = [utterance for listed in by_recording.values() for utterance in listed]  # audio outside `root`
    if not utterances and not external:
        raise scan.errors[0] if scan.errors else InputError(_NO_AUDIO_MESSAGE, root)

    for error in scan.errors:
        log.warning("%s", error)
    if utterances:
        warn_skipped((utterance.name for utterance in external), "audio in this directory", root)
    unknown_files = [
        path.relative_to(root)
        for path in files
        if path.suffix.lower() not in TEXT_SUFFIXES
        and path.name not in KALDI_FILES
        and path not in scan.index.matched_transcripts
        and not is_audio(path)
    ]
    warn_skipped(unknown_files, "audio", root)
    return utterances or external


class _DirectoryScan(SidecarScan):
    """Reads the tree at `root` on construction: only `split` or, if that is None, all of it."""

    def __init__(
        self, root: Path, split: str | None, tier: str | None, find_listings: _ListingFinder, *, require_text: bool
    ) -> None:
        super().__init__(CorpusIndex(root, lambda: walk_files(root), tier), tier, require_text)
        self._split = split
        self._find_listings = find_listings
        self._is_selected: dict[Path, bool] = {}  # for each split directory and each of its siblings
        self._split_utterances: list[Utterance] = []  # those that a name or a label assigns to the split
        self._visit_directory(root, ())
        if split in ("dev", "test") and self._split_utterances:  # utterances outside any split are for training
            self.utterances = self._split_utterances
        self.read_linked_eafs(self._is_in_split)

    def _is_in_split(self, eaf_path: Path, media_path: Path) -> bool:
        """Return whether a pair of files is in the split. One of them may be in a directory that all splits share."""
        ancestors = [path for path in (*eaf_path.parents, *media_path.parents) if path in self._is_selected]
        if not ancestors:
            return self._split == "train" or not self._is_selected
        is_in_other_split = any(infer_split(path.name) and not self._is_selected[path] for path in ancestors)
        return not is_in_other_split and any(self._is_selected[path] for path in ancestors)

    def _visit_directory(self, directory: Path, speaker_parts: tuple[str, ...]) -> None:
        """Read `directory` recursively. `speaker_parts` are the components of its path that name a speaker."""
        files, subdirectories = list_directory(directory)
        speaker = "/".join(speaker_parts) or None
        if listings := self._find_listings(directory, files):
            self._add_listings(directory, listings, speaker)
            return
        self.read_sidecars(directory, files, speaker)
        first_index = len(self.utterances)
        has_splits = has_split_names(subdirectories)
        if self._split and has_splits:
            subdirectories = self._select_subdirectories(subdirectories, self._split)
        for subdirectory in subdirectories:
            name = subdirectory.name
            is_speaker = not _NON_SPEAKER_NAME.fullmatch(name.lower()) and not (has_splits and infer_split(name))
            self._visit_directory(subdirectory, (*speaker_parts, name) if is_speaker else speaker_parts)
        if has_splits:
            self._split_utterances += self.utterances[first_index:]

    def _select_subdirectories(self, subdirectories: list[Path], split: str) -> list[Path]:
        """Return the `subdirectories` of `split`, and keep the ELAN files of those that belong to no split."""
        selected = select_split_paths(subdirectories, split)
        for subdirectory in subdirectories:
            self._is_selected[subdirectory] = subdirectory in selected
            if subdirectory not in selected and not infer_split(subdirectory.name):  # elan/ next to train/ and test/
                self.unpaired_files |= {
                    path: None for path in walk_files(subdirectory) if path.suffix.lower() == ".eaf"
                }
        return selected

    def _add_listings(self, directory: Path, listings: list[Path], speaker: str | None) -> None:
        """Add the utterances of the split from the `listings` of `directory`. `speaker` is their default speaker."""
        selected = _select_listings(listings, self._split) if self.require_text else listings
        utterances = [
            replace(utterance, speaker=utterance.speaker or speaker) for utterance in self._read_listings(selected)
        ]
        labels = [utterance.split for utterance in utterances]
        parents = {utterance.path.parent for utterance in utterances}
        split_directories = {parent: _find_split_directory(parent, directory) for parent in parents}
        candidates = sorted(set(split_directories.values()))
        if has_split_names(listings):
            self._split_utterances += utterances
        elif self._split and has_split_labels(labels):
            utterances = select_split_rows(utterances, labels, self._split, selected[0])
            self._split_utterances += utterances
        elif self._split and has_split_names([path for path in candidates if directory in path.parents]):
            # One listing covers the audio in both train/ and test/.
            candidates = select_split_paths(candidates, self._split)
            utterances = [
                utterance for utterance in utterances if split_directories[utterance.path.parent] in candidates
            ]
            self._split_utterances += utterances
        else:
            self.untranscribed_paths += filter(is_audio, walk_files(directory))
        self.utterances += utterances

    def _read_listings(self, listings: list[Path]) -> list[Utterance]:
        """Return the utterances of all `listings`. Of several listings that name the same audio, the first counts."""
        utterances: list[Utterance] = []
        for listing in listings:
            try:
                listed = read_listing(listing, require_text=self.require_text)
            except InputError as error:
                if self.require_text:
                    raise
                self.errors.append(error)
                continue
            known_audio = {utterance.audio for utterance in utterances}
            utterances += [utterance for utterance in listed if utterance.audio not in known_audio]
        return utterances


def _find_split_directory(directory: Path, root: Path) -> Path:
    """Return the nearest of `directory` and its ancestors below `root` that is named as a split, or else itself."""
    ancestors = (path for path in (directory, *directory.parents) if root in path.parents)
    return next((path for path in ancestors if infer_split(path.name)), directory)


def _find_listings(directory: Path, files: list[Path]) -> list[Path]:
    """Return the listings among the `files` of `directory`, or else those of a Sphinx database in it."""
    sidecars = {path for paths in pair_sidecars(files).values() for path in paths}
    listings = [path for path in files if path not in sidecars and is_listing(path)]
    listings = listings or sorted(directory.glob("etc/*.fileids"))
    if not listings or has_split_names(listings) or any(path.stem.lower() in _MAIN_LISTING_STEMS for path in listings):
        return listings
    # Next to typed transcripts, a table with any other name is probably a recognizer's output.
    if not any(pair_sidecars(list(walk_files(directory))).values()):
        return listings
    log.info("%s: skipped, as the audio has transcripts beside it; name it too to use it", listings[0])
    return []


def _find_headerless_listings(directory: Path, files: list[Path]) -> list[Path]:
    locator = AudioLocator.from_directory(directory)
    return [
        path for path in files if not is_audio(path) and detect_headerless_separator(read_head_lines(path), locator)
    ]


def _select_listings(listings: list[Path], split: str | None) -> list[Path]:
    """Return the `listings` of `split`, or the main one if they are not named as splits."""
    if has_split_names(listings):
        return select_split_paths(listings, split) if split else [path for path in listings if infer_split(path.name)]
    main_listings = [path for stem in _MAIN_LISTING_STEMS for path in listings if path.stem.lower() == stem]
    if not main_listings and len(listings) > 1:
        names = format_truncated_list([path.name for path in listings])
        raise InputError(f"holds several lists of recordings ({names}); name the one to use", listings[0].parent)
    listing = (main_listings or listings)[0]
    log.info("%s: using %s", listing.parent, listing.name)
    return [listing]
