"""Provenance metadata in ELAN files: draft markers, checksum and generation.

ELAN preserves all three when it saves a file.

A draft is an annotation whose child on a tier of the type `DRAFT_TYPE` holds the checksum of its text. Correcting the
text or deleting the child makes it a person's transcript. A file that `asr` created also has a checksum of all its
annotations, and a filled copy has its generation: one more than that of the file that it was copied from.
"""

import hashlib
import unicodedata
import zlib
from xml.etree.ElementTree import Element

DRAFT_TYPE = "asr-draft"
CHECKSUM_PROPERTY = "asr-checksum"
GENERATION_PROPERTY = "asr-generation"


def find_draft_tiers(root: Element) -> list[Element]:
    return root.findall(f"TIER[@LINGUISTIC_TYPE_REF='{DRAFT_TYPE}']")


def get_generation(root: Element) -> int:
    return int(_get_property(root, GENERATION_PROPERTY) or 0)


def format_draft_mark(text: str) -> str:
    """Return the label, such as `unchecked 3fa9c1d2`, that marks `text` as a draft. Empty text needs none."""
    words = unicodedata.normalize("NFC", text).split()
    return f"unchecked {zlib.crc32(' '.join(words).encode()):08x}" if words else ""


def compute_checksum(root: Element) -> str:
    """Hash each annotation's tier, times and text. Ids, order and layout, which a save may change, do not count."""
    times = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iterfind("TIME_ORDER/TIME_SLOT")}
    rows = []
    for tier in root.iterfind("TIER"):
        for annotation in tier.iterfind("ANNOTATION/*"):
            start = times.get(annotation.get("TIME_SLOT_REF1"))
            end = times.get(annotation.get("TIME_SLOT_REF2"))
            rows.append(ascii((tier.get("TIER_ID"), tier.get("PARTICIPANT", ""), start, end, annotation.findtext("*"))))
    return hashlib.sha256("\n".join(sorted(rows)).encode()).hexdigest()[:16]


def matches_checksum(root: Element) -> bool:
    stored = _get_property(root, CHECKSUM_PROPERTY)
    return stored is not None and stored.strip() == compute_checksum(root)


def _get_property(root: Element, name: str) -> str | None:
    return root.findtext(f"HEADER/PROPERTY[@NAME='{name}']")
