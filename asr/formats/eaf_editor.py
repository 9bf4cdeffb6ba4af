"""Adding tiers and annotations to the XML tree of an ELAN file (EAF 3.0), and serializing it."""

import os
import re
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from asr.annotations.elan_marks import DRAFT_TYPE, find_draft_tiers, format_draft_mark
from asr.audio.formats import VIDEO_SUFFIXES
from asr.support.escaping import escape_name

# The children of the root element, in the order that the schema requires.
_ELEMENT_ORDER = "LICENSE", "HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "LOCALE", "LANGUAGE", "CONSTRAINT"
# The types that ELAN tells apart. It draws a waveform for the first.
_MIME_TYPES = {".wav": "audio/x-wav", ".mp4": "video/mp4", ".mpg": "video/mpeg", ".mov": "video/quicktime"}
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_STEREOTYPES = {"Included_In": "Within the parent's time, with gaps", "Symbolic_Association": "One for each parent"}
_LAST_ID_PROPERTY = "lastUsedAnnotationId"


class EafEditor:
    """Edits the tree under `root` in place, keeping ids unique and elements in the schema's order."""

    def __init__(self, root: Element) -> None:
        self.root = root
        ids = [annotation.get("ANNOTATION_ID", "") for annotation in root.iterfind("TIER/ANNOTATION/*")]
        self._last_id = max((int(name[1:]) for name in ids if re.fullmatch(r"a[0-9]{1,9}", name)), default=0)
        self._draft_tiers = {tier.get("PARENT_REF"): tier for tier in find_draft_tiers(root)}
        self._draft_marks = {
            wrapper[0].get("ANNOTATION_REF"): wrapper[0] for tier in self._draft_tiers.values() for wrapper in tier
        }

    def add_tier(self, name: str, type_name: str, speaker: str | None, parent: Element | None = None) -> Element:
        tier = Element("TIER", LINGUISTIC_TYPE_REF=type_name, TIER_ID=name)
        if speaker:
            tier.set("PARTICIPANT", speaker)
        if parent is not None:
            tier.set("PARENT_REF", parent.attrib["TIER_ID"])
        self._insert(tier)
        return tier

    def add_type(self, name: str, stereotype: str | None = None) -> None:
        """Declare a tier type and its constraint, unless the file has them."""
        if self.root.find(f"LINGUISTIC_TYPE[@LINGUISTIC_TYPE_ID='{name}']") is not None:
            return
        element = Element("LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID=name)
        element.set("TIME_ALIGNABLE", "false" if stereotype == "Symbolic_Association" else "true")
        self._insert(element)
        if stereotype:
            element.set("CONSTRAINTS", stereotype)
            if self.root.find(f"CONSTRAINT[@STEREOTYPE='{stereotype}']") is None:
                self._insert(Element("CONSTRAINT", STEREOTYPE=stereotype, DESCRIPTION=_STEREOTYPES[stereotype]))

    def add_annotation(self, tier: Element, tag: str, text: str, **attributes: str) -> Element:
        """Append an annotation to `tier`. `tag` is ALIGNABLE_ANNOTATION or REF_ANNOTATION."""
        self._last_id += 1
        annotation = SubElement(SubElement(tier, "ANNOTATION"), tag, attributes, ANNOTATION_ID=f"a{self._last_id}")
        set_annotation_text(annotation, text)
        return annotation

    def mark_draft(self, tier: Element, annotation: Element) -> None:
        """Mark the current text of `annotation`, which is in `tier`, as a draft."""
        annotation_id = annotation.attrib["ANNOTATION_ID"]
        mark = format_draft_mark(annotation.findtext("*", ""))
        if annotation_id in self._draft_marks:
            set_annotation_text(self._draft_marks[annotation_id], mark)
        elif mark:
            self.add_annotation(self._get_draft_tier(tier), "REF_ANNOTATION", mark, ANNOTATION_REF=annotation_id)

    def set_property(self, name: str, value: str) -> None:
        header = self.root.find("HEADER")
        if header is None:
            header = Element("HEADER", TIME_UNITS="milliseconds")
            self._insert(header)
        element = header.find(f"PROPERTY[@NAME='{name}']")
        if element is None:
            element = SubElement(header, "PROPERTY", NAME=name)
        element.text = value

    def serialize(self) -> str:
        self.set_property(_LAST_ID_PROPERTY, str(self._last_id))
        indent(self.root, "    ")
        return '<?xml version="1.0" encoding="UTF-8"?>\n' + replace_non_xml(tostring(self.root, "unicode")) + "\n"

    def _get_draft_tier(self, tier: Element) -> Element:
        """Return the draft tier under `tier`, which is created on first use: `tx-draft@Anna` under `tx@Anna`."""
        parent_name = tier.attrib["TIER_ID"]
        if parent_name not in self._draft_tiers:
            used_names = {other.get("TIER_ID") for other in self.root.iterfind("TIER")}
            stem, separator, owner = parent_name.partition("@")
            names = (f"{stem}-draft{number or ''}{separator}{owner}" for number in count())
            name = next(name for name in names if name not in used_names)
            self._draft_tiers[parent_name] = self.add_tier(name, DRAFT_TYPE, tier.get("PARTICIPANT"), tier)
            self.add_type(DRAFT_TYPE, "Symbolic_Association")
        return self._draft_tiers[parent_name]

    def _insert(self, element: Element) -> None:
        earlier_tags = _ELEMENT_ORDER[: _ELEMENT_ORDER.index(element.tag) + 1]
        index = max((index for index, child in enumerate(self.root, 1) if child.tag in earlier_tags), default=0)
        self.root.insert(index, element)


def set_annotation_text(annotation: Element, text: str) -> None:
    value = annotation.find("ANNOTATION_VALUE")
    if value is None:
        value = SubElement(annotation, "ANNOTATION_VALUE")
    value.text = replace_non_xml(text)


def replace_non_xml(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def describe_media(media: Path, directory: Path) -> dict[str, str]:
    """Return the attributes of a MEDIA_DESCRIPTOR for an ELAN file in `directory`.

    ELAN takes what follows `file:` as a path and never unescapes it, so only what XML cannot hold is escaped.
    """
    media = media.parent.resolve() / media.name
    suffix = media.suffix.lower()
    attributes = {"MEDIA_URL": "file:///" + escape_name(media.as_posix().removeprefix("/"), _NOT_IN_XML)}
    attributes["MIME_TYPE"] = _MIME_TYPES.get(suffix, "video/*" if suffix in VIDEO_SUFFIXES else "audio/*")
    if relative_url := get_relative_url(media, directory):
        attributes["RELATIVE_MEDIA_URL"] = relative_url
    return attributes


def get_relative_url(path: Path, directory: Path) -> str | None:
    """Return the link from `directory` to `path` as ELAN writes it, or None if they are on different drives."""
    path = path.parent.resolve() / path.name
    directory = directory.resolve()
    if path.drive != directory.drive:
        return None
    relative = escape_name(Path(os.path.relpath(path, directory)).as_posix(), _NOT_IN_XML)
    return relative if relative.startswith("../") else f"./{relative}"
