"""ELAN's .eaf files: their tiers, their drafts, and the media files that they link."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

from asr.annotations.elan_marks import find_draft_tiers, format_draft_mark, get_generation, matches_checksum
from asr.annotations.parsing import ReadOptions, TextFile, casefold_name, warn_skipped
from asr.annotations.segment import Segment, Transcript
from asr.annotations.tier_names import TierRole, infer_role
from asr.annotations.tiers import Tier, are_single_words, read_tiers, sort_segments
from asr.errors import InputError
from asr.support.escaping import unescape_name
from asr.support.files import read_text

_IGNORE_MARK = "%ignore%"  # SayMore's mark for a segment with nothing to transcribe
_PLACEHOLDER_PARTICIPANTS = ("", "***", "unknown")  # written by FLEx and by ELAN's importers
_REMOTE_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+:|(?:file:)?//(?!/[^/]|localhost/)", re.IGNORECASE)


class MediaLink(NamedTuple):
    """A media descriptor of the header."""

    name: str  # of the file
    relative_paths: list[Path]  # candidates from RELATIVE_MEDIA_URL, joined to the .eaf file's directory
    absolute_paths: list[Path]  # candidates from MEDIA_URL
    origin_ms: int  # the time in the media at which annotation times start
    descriptor_index: int


def read_elan(file: TextFile, options: ReadOptions) -> Transcript:
    """Return the transcription segments of `file`, timed on the clock of `options.media_name`.

    A segment that is an untouched draft has `is_checked` false.
    """
    with open_document(file.path, file.text) as root:
        is_unedited = matches_checksum(root)
        if is_unedited and options.skip_unedited:
            return Transcript([], is_unedited=True)
        generation = get_generation(root)
        document = ElanDocument(root, file.path, Path(options.media_name or file.path.name))
        roots = document.build_tiers()
        draft_marks = document.collect_draft_marks()
        links = _parse_media_links(root, file.path)
    transcript = read_tiers(roots, file.path, options)
    warn_skipped(document.untimed_texts, "times", file.path)
    return transcript._replace(
        segments=[_apply_draft_marks(segment, draft_marks) for segment in transcript.segments],
        generation=generation,
        is_unedited=is_unedited,
        media_offsets=tuple((link.name, (link.origin_ms - document.origin_ms) / 1000) for link in links if link.name),
    )


def read_media_links(path: Path) -> list[MediaLink]:
    with open_document(path) as root:
        return _parse_media_links(root, path)


def find_media_link(root: Element, path: Path, media: Path) -> MediaLink | None:
    """Return the header's link with the name of `media`, or else with its stem, or else the master media's link."""
    name = casefold_name(media.name)
    return min(
        _parse_media_links(root, path),
        key=lambda link: (casefold_name(link.name) != name, _casefold_stem(link.name) != _casefold_stem(name)),
        default=None,
    )


def is_unedited_eaf(path: Path) -> bool:
    """Return whether `path` is an ELAN file that `asr` created, in which no annotation has changed since."""
    if path.suffix.lower() == ".eaf":
        with suppress(InputError), open_document(path) as root:  # a broken file is reported when it is read
            return matches_checksum(root)
    return False


@contextmanager
def open_document(path: Path, text: str | None = None) -> Iterator[Element]:
    """Yield the root element of `path`, whose content is `text` if that has been read already.

    An exception that a malformed document raises inside the block becomes an `InputError`.
    """
    if text is None:
        text = read_text(path)
    try:
        root = fromstring(text.lstrip())
        if root.tag != "ANNOTATION_DOCUMENT":
            raise ValueError
        yield root
    except (ParseError, LookupError, ValueError, OverflowError, RecursionError) as error:
        line_number = error.position[0] if isinstance(error, ParseError) else None
        raise InputError("is not a whole ELAN file; open it in ELAN and save it again", path, line_number) from None


def _apply_draft_marks(segment: Segment, draft_marks: dict[str, list[Segment]]) -> Segment:
    """Return `segment`, as unchecked if a mark that overlaps it holds the checksum of its text."""
    marks = draft_marks.get(format_draft_mark(segment.text), ())
    is_draft = any(mark.end > segment.start and mark.start < segment.end for mark in marks)
    return segment._replace(is_checked=False) if is_draft else segment


def _casefold_stem(name: str) -> str:
    return casefold_name(PurePosixPath(name).stem)


def _parse_media_links(root: Element, path: Path) -> list[MediaLink]:
    links = []
    for index, descriptor in enumerate(root.iterfind("HEADER/MEDIA_DESCRIPTOR")):
        url = descriptor.get("MEDIA_URL", "").replace("\\", "/")
        relative_url = descriptor.get("RELATIVE_MEDIA_URL", "").replace("\\", "/")
        link = MediaLink(
            name=unescape_name(PurePosixPath(url or relative_url).name),
            relative_paths=_list_local_paths(re.sub(r"^file:/*", "", relative_url), path.parent),
            absolute_paths=_list_local_paths(url, path.parent),
            origin_ms=int(descriptor.get("TIME_ORIGIN") or 0),
            descriptor_index=index,
        )
        links.append(link)
    return links


def _list_local_paths(url: str, directory: Path) -> list[Path]:
    """Return `url` as a path, both literally, as ELAN writes it, and percent-decoded. A remote URL gives nothing."""
    if not url or _REMOTE_URL.match(url) or _REMOTE_URL.match(unescape_name(url)):
        return []
    literal = re.sub(r"^file:(?://(?:localhost)?)?(?:/(?=[a-z]:))?", "", url, flags=re.IGNORECASE)
    return [directory / name for name in (literal, unescape_name(literal)) if not name.startswith("//")]


class ElanDocument:
    """The tiers under `root`, which was read from `path`, with their times on the clock of the file `media`."""

    def __init__(self, root: Element, path: Path, media: Path) -> None:
        link = find_media_link(root, path, media)
        self.origin_ms = link.origin_ms if link else 0
        self.untimed_texts: list[str] = []  # quoted; filled by `build_tiers`
        self._draft_tiers = find_draft_tiers(root)
        self._tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iterfind("TIER") if tier not in self._draft_tiers}
        self._annotations = {element.attrib["ANNOTATION_ID"]: element for element in root.iterfind("TIER/ANNOTATION/*")}
        self._slot_times: dict[str, float | None] = {}
        for slot in root.iterfind("TIME_ORDER/TIME_SLOT"):
            value = slot.get("TIME_VALUE")
            self._slot_times[slot.attrib["TIME_SLOT_ID"]] = (
                max(int(value) + self.origin_ms, 0) / 1000 if value else None
            )
        self._controlled_vocabulary_types = {
            element.get("LINGUISTIC_TYPE_ID")
            for element in root.iterfind("LINGUISTIC_TYPE[@CONTROLLED_VOCABULARY_REF]")
        }
        self._child_names: dict[str | None, list[str]] = defaultdict(list)  # independent tiers are under None
        for name, tier in self._tiers.items():
            parent_name = tier.get("PARENT_REF")
            self._child_names[parent_name if parent_name in self._tiers else None].append(name)

    def build_tiers(self) -> list[Tier]:
        """Return the independent tiers, each with its dependents."""
        return [self._build_tier(name, None, []) for name in self._child_names[None]]

    def collect_draft_marks(self) -> dict[str, list[Segment]]:
        """Return the segments of the draft tiers, by their mark."""
        marks = defaultdict(list)
        for tier in self._draft_tiers:
            for segment in self._parse_segments(tier):
                if segment.text:
                    marks[segment.text].append(segment)
        return marks

    def get_start(self, annotation: Element) -> float | None:
        """Return the start of `annotation` in seconds, or None if its time slot is unaligned."""
        return self._slot_times[self._get_slot_ids(annotation)[0]]

    def _build_tier(self, name: str, parent_speaker: str | None, parent_segments: list[Segment]) -> Tier:
        element = self._tiers[name]
        participant = element.get("PARTICIPANT", "").strip()
        speaker = parent_speaker if participant.lower() in _PLACEHOLDER_PARTICIPANTS else participant
        segments = self._parse_segments(element)
        if parent_segments and are_single_words([segment for segment in segments if segment.text]):
            segments = _join_words(segments, parent_segments)
        transcribed = [segment for segment in segments if segment.text not in ("", _IGNORE_MARK)]
        blanks = [segment for segment in segments if not segment.text] + _find_childless(parent_segments, segments)

        role = infer_role(name, speaker) or self._infer_type_role(element)
        has_draft_tier = any(tier.get("PARENT_REF") == name for tier in self._draft_tiers)
        may_be_labels = self._child_names[name] and not parent_segments and not has_draft_tier
        if may_be_labels and _are_labels([segment.text for segment in transcribed], role):
            role = TierRole.LABEL
        children = [self._build_tier(child_name, speaker, segments) for child_name in self._child_names[name]]
        return Tier(name, transcribed, role, speaker, children, blanks)

    def _infer_type_role(self, tier: Element) -> TierRole | None:
        """Return the role that the linguistic type of `tier` states. "text" states none: translations have it too."""
        type_id = tier.get("LINGUISTIC_TYPE_REF", "")
        role = TierRole.DESCRIPTION if type_id in self._controlled_vocabulary_types else infer_role(type_id)
        return None if role is TierRole.TEXT else role

    def _parse_segments(self, tier: Element) -> list[Segment]:
        """Return the segments of `tier` in order of time, including empty ones. Untimed subdivisions are joined."""
        annotations: dict[tuple[str, str], list[Element]] = defaultdict(list)
        for annotation in tier.iterfind("ANNOTATION/*"):
            annotations[self._get_slot_ids(annotation)].append(annotation)
        pending_words = {
            slot_ids: [word for part in _sort_subdivision(parts) for word in part.findtext("*", "").split()]
            for slot_ids, parts in annotations.items()
        }
        # The parts of a time subdivision are chained by the unaligned slots that they share.
        next_slots = {
            start_slot: end_slot for start_slot, end_slot in annotations if self._slot_times[start_slot] is None
        }
        segments = []
        for start_slot, end_slot in annotations:
            start = self._slot_times[start_slot]
            if start is None:
                continue
            words = pending_words.pop((start_slot, end_slot))
            while end_slot in next_slots:
                start_slot, end_slot = end_slot, next_slots.pop(end_slot)
                words += pending_words.pop((start_slot, end_slot))
            end = self._slot_times[end_slot]
            if end is None:
                pending_words[start_slot, end_slot] = words
            else:
                segments.append(Segment(" ".join(words), start, end))
        if not tier.get("PARENT_REF"):
            self.untimed_texts += [f"'{' '.join(words)}'" for words in pending_words.values() if words]
        return sort_segments(segments)

    def _get_slot_ids(self, annotation: Element) -> tuple[str, str]:
        """Return the start and end slots of `annotation`. A reference annotation has those of its parent."""
        if parent_id := annotation.get("ANNOTATION_REF"):
            return self._get_slot_ids(self._annotations[parent_id])
        return annotation.attrib["TIME_SLOT_REF1"], annotation.attrib["TIME_SLOT_REF2"]


def _are_labels(texts: list[str], role: TierRole | None) -> bool:
    """Return whether `texts` are numbered, like story.001 and story.002, or are one mark that a segmenter repeats."""
    stems = {text.rstrip("0123456789") for text in texts}
    is_one_word = len(stems) == 1 and len(min(stems).split()) <= 1
    is_numbered = stems != set(texts)
    return is_one_word and (is_numbered or (len(texts) > 1 and role is None))


def _sort_subdivision(parts: list[Element]) -> list[Element]:
    """Order the `parts` of a symbolic subdivision by their PREVIOUS_ANNOTATION links, unless those are broken."""
    successors = {part.get("PREVIOUS_ANNOTATION"): part for part in parts if part.get("PREVIOUS_ANNOTATION")}
    ordered = []
    for first_part in parts:
        part = None if first_part.get("PREVIOUS_ANNOTATION") else first_part
        while part is not None:
            ordered.append(part)
            part = successors.pop(part.attrib["ANNOTATION_ID"], None)
    return ordered if len(ordered) == len(parts) else parts


def _find_childless(parents: list[Segment], children: list[Segment]) -> list[Segment]:
    """Return a blank for each of `parents` with no child. ELAN creates a dependent annotation only once it is typed."""
    starts = [parent.start for parent in parents]
    used_indices = {bisect_right(starts, child.start) - 1 for child in children}
    return [
        parent._replace(text="")
        for index, parent in enumerate(parents)
        if index not in used_indices and parent.text != _IGNORE_MARK
    ]


def _join_words(words: list[Segment], sentences: list[Segment]) -> list[Segment]:
    """Return `sentences`, each with the `words` that start in it as its text."""
    starts = [sentence.start for sentence in sentences]
    tokens: dict[int, list[str]] = defaultdict(list)
    for word in words:
        tokens[max(bisect_right(starts, word.start) - 1, 0)] += word.text.split()
    return [sentence._replace(text=" ".join(tokens[index])) for index, sentence in enumerate(sentences)]
