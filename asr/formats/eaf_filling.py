"""A copy of a user's ELAN file in which the empty segments of the transcription tiers hold marked drafts."""

import logging
from bisect import bisect_left
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element

from asr.annotations.elan import ElanDocument, find_media_link, open_document
from asr.annotations.elan_marks import GENERATION_PROPERTY, get_generation
from asr.corpus import Utterance
from asr.formats.eaf_editor import EafEditor, get_relative_url, set_annotation_text
from asr.formats.timeline import UtteranceResult

log = logging.getLogger(__name__)


def fill_eaf(source: Path, results: Sequence[UtteranceResult], directory: Path) -> str:
    """Return the text of `source`, for a file in `directory`, with `results` in its empty and draft segments.

    An untouched draft from an earlier run is replaced. All utterances in `results` were read from `source`.
    """
    media = results[0][0].path
    segments = {(utterance.tier, utterance.start): (utterance, result) for utterance, result in results}.values()
    pending = [(utterance, result) for utterance, result in segments if utterance.is_draft or not utterance.text]
    with open_document(source) as root:
        filler = _EafFiller(root, ElanDocument(root, source, media))
        for utterance, result in pending:
            filler.fill_segment(utterance, result.text)
        filler.editor.set_property(GENERATION_PROPERTY, str(get_generation(root) + 1))
        if directory.resolve() != source.parent.resolve():
            _rebase_links(root, source, media, directory)
    filled_count = sum(bool(result.words) for _, result in pending)
    transcribed_count = len(segments) - len(pending)
    log.info(
        "%s: drafted %d of %d empty segments; kept %d transcribed ones",
        source,
        filled_count,
        len(pending),
        transcribed_count,
    )
    return filler.editor.serialize()


class _EafFiller:
    def __init__(self, root: Element, document: ElanDocument) -> None:
        self.editor = EafEditor(root)
        self._document = document
        self._tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iterfind("TIER")}
        self._sorted_annotations = {name: self._sort_by_start(tier) for name, tier in self._tiers.items()}
        self._stereotypes = {
            tier_type.get("LINGUISTIC_TYPE_ID"): tier_type.get("CONSTRAINTS")
            for tier_type in root.iterfind("LINGUISTIC_TYPE")
        }
        self._slots = {slot.attrib["TIME_SLOT_ID"]: slot for slot in root.iterfind("TIME_ORDER/TIME_SLOT")}
        self._unused_slot_ids = (f"ts{n}" for n in count(len(self._slots) + 1) if f"ts{n}" not in self._slots)

    def fill_segment(self, utterance: Utterance, text: str) -> None:
        tier = self._tiers[str(utterance.tier)]
        annotation = self._find_annotation(tier.attrib["TIER_ID"], utterance)
        if annotation is None and text:  # ELAN creates a dependent annotation only when it is first typed in
            parent = self._find_annotation(tier.attrib["PARENT_REF"], utterance)
            annotation = None if parent is None else self._add_child(tier, parent)
        if annotation is not None:
            set_annotation_text(annotation, text)
            self.editor.mark_draft(tier, annotation)

    def _sort_by_start(self, tier: Element) -> list[tuple[float, Element]]:
        annotations_by_start = []
        for annotation in tier.iterfind("ANNOTATION/*"):
            start = self._document.get_start(annotation)
            if start is not None:
                annotations_by_start.append((start, annotation))
        # Of the parts that share a start, one that has text goes first: it is the draft to replace.
        return sorted(annotations_by_start, key=lambda pair: (pair[0], not pair[1].findtext("*", "").strip()))

    def _find_annotation(self, tier_name: str, utterance: Utterance) -> Element | None:
        """Return the first annotation of a tier that starts within `utterance`."""
        annotations_by_start = self._sorted_annotations[tier_name]
        index = bisect_left(annotations_by_start, utterance.start or 0.0, key=lambda pair: pair[0])
        return (
            annotations_by_start[index][1]
            if index < len(annotations_by_start) and annotations_by_start[index][0] < (utterance.end or 0.0)
            else None
        )

    def _add_child(self, tier: Element, parent: Element) -> Element:
        """Add an annotation to `tier` that spans `parent`, in the form that the tier's constraint requires."""
        stereotype = self._stereotypes.get(tier.get("LINGUISTIC_TYPE_REF"))
        if stereotype not in ("Time_Subdivision", "Included_In"):
            return self.editor.add_annotation(tier, "REF_ANNOTATION", "", ANNOTATION_REF=parent.attrib["ANNOTATION_ID"])
        slot_ids = {name: parent.attrib[name] for name in ("TIME_SLOT_REF1", "TIME_SLOT_REF2")}
        if stereotype == "Included_In":  # a subdivision shares its parent's time slots, and this has its own
            slot_ids = {name: self._copy_slot(slot_id) for name, slot_id in slot_ids.items()}
        return self.editor.add_annotation(tier, "ALIGNABLE_ANNOTATION", "", **slot_ids)

    def _copy_slot(self, slot_id: str) -> str:
        original = self._slots[slot_id]
        copy = Element("TIME_SLOT", original.attrib, TIME_SLOT_ID=next(self._unused_slot_ids))
        (time_order,) = self.editor.root.findall("TIME_ORDER")
        time_order.insert(list(time_order).index(original) + 1, copy)
        return copy.attrib["TIME_SLOT_ID"]


def _rebase_links(root: Element, source: Path, media: Path, directory: Path) -> None:
    """Make the header's relative links, which start at the directory of `source`, start at `directory`."""
    media_link = find_media_link(root, source, media)
    for index, descriptor in enumerate(root.iterfind("HEADER/MEDIA_DESCRIPTOR")):
        if media_link and media_link.descriptor_index == index and media_link.name == media.name:
            _set_relative_url(descriptor, "RELATIVE_MEDIA_URL", media, directory)
        elif url := descriptor.get("RELATIVE_MEDIA_URL"):
            _set_relative_url(descriptor, "RELATIVE_MEDIA_URL", source.parent / url, directory)
    for descriptor in root.iterfind("HEADER/LINKED_FILE_DESCRIPTOR[@RELATIVE_LINK_URL]"):
        _set_relative_url(
            descriptor, "RELATIVE_LINK_URL", source.parent / descriptor.attrib["RELATIVE_LINK_URL"], directory
        )


def _set_relative_url(descriptor: Element, attribute: str, target: Path, directory: Path) -> None:
    if url := get_relative_url(target, directory):
        descriptor.set(attribute, url)
