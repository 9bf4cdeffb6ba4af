"""A new ELAN file: a tier of phrases for each speaker or channel, with tiers of words and phones under it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from asr.annotations import Segment
from asr.annotations.elan_marks import CHECKSUM_PROPERTY, compute_checksum
from asr.formats.eaf_editor import EafEditor, describe_media, replace_non_xml
from asr.formats.timeline import TierKey, assign_tiers

_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def format_eaf(segments: Iterable[Segment], media: Path | None, directory: Path, *, with_phones: bool = False) -> str:
    """Return the text of an .eaf file for `directory`, from where ELAN looks for `media` if both are moved."""
    builder = _EafBuilder(media, directory)
    for key, tier_segments in assign_tiers(segments).items():
        builder.add_tiers(key, tier_segments, with_phones=with_phones)
    return builder.finish()


class _EafBuilder:
    def __init__(self, media: Path | None, directory: Path) -> None:
        date = datetime.now(UTC).isoformat(timespec="seconds")
        root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="asr", DATE=date, FORMAT="3.0", VERSION="3.0")
        header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
        if media:
            SubElement(header, "MEDIA_DESCRIPTOR", describe_media(media, directory))
        self._time_order = SubElement(root, "TIME_ORDER")
        self._editor = EafEditor(root)
        self._slots: list[tuple[int, Element, str]] = []  # milliseconds, and the annotation and attribute to set

    def add_tiers(self, key: TierKey, segments: list[Segment], *, with_phones: bool) -> None:
        phrase_tier = self._add_tier("phrases", key)
        word_tier = self._add_tier("words", key, phrase_tier)
        phone_tier = self._add_tier("phones", key, word_tier) if with_phones else None
        for segment in segments:
            annotation = self._add_interval(phrase_tier, segment.text, segment.start, segment.end)
            if not segment.is_checked:
                self._editor.mark_draft(phrase_tier, annotation)
            for word in segment.words:
                start = max(word.start, segment.start)  # ELAN needs each annotation to lie within its parent
                end = min(word.end, segment.end)
                if start < end:
                    self._add_interval(word_tier, word.word, start, end)
                if phone_tier is not None:
                    for phone in word.phones:
                        self._add_interval(phone_tier, phone.phone, phone.start, phone.end)

    def finish(self) -> str:
        """Number the time slots in order of time, and return the file's text."""
        for number, (milliseconds, annotation, attribute) in enumerate(
            sorted(self._slots, key=lambda slot: slot[0]), 1
        ):
            SubElement(self._time_order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(milliseconds))
            annotation.set(attribute, f"ts{number}")
        self._editor.set_property(CHECKSUM_PROPERTY, compute_checksum(self._editor.root))
        return self._editor.serialize()

    def _add_tier(self, type_name: str, key: TierKey, parent: Element | None = None) -> Element:
        """Add a tier named like `words`, `words@Anna` or `words-2@Anna@channel 1`."""
        speaker = replace_non_xml(key.speaker or "")
        name = type_name if key.number == 1 else f"{type_name}-{key.number}"
        name += f"@{speaker}" if speaker else ""
        name += f"@channel {key.channel}" if key.channel else ""
        self._editor.add_type(type_name, None if parent is None else "Included_In")
        return self._editor.add_tier(name, type_name, speaker, parent)

    def _add_interval(self, tier: Element, text: str, start: float, end: float) -> Element:
        annotation = self._editor.add_annotation(tier, "ALIGNABLE_ANNOTATION", text)
        self._slots.append((round(1000 * start), annotation, "TIME_SLOT_REF1"))
        self._slots.append((round(1000 * end), annotation, "TIME_SLOT_REF2"))
        return annotation
