"""Builders of small corpus and transcript files."""

import json
from itertools import count
from xml.sax.saxutils import escape, quoteattr

from hypothesis import strategies as st
from praatio import textgrid

SENTENCES = [(1.0, 3.0, "good morning"), (4.0, 5.0, "yes")]
WORDS = [(1.0, 2.0, "good"), (2.0, 3.0, "morning"), (4.0, 5.0, "yes")]
GLOSSES = [(1.0, 3.0, "bonjour"), (4.0, 5.0, "oui")]
TIER_TEXTS = {
    "speech": [text for *_, text in SENTENCES],
    "other": ["bonjour à tous", "mais oui"],
    "ids": ["story.001", "story.002"],
    "blank": ["", ""],
}
# Sentences whose words contain quotes, separators and other characters that are syntax in some format.
SPECIAL_CHARACTER_TEXTS = st.lists(
    st.text("abé日я\"',;#()\\{", max_size=5).map("x{}y".format), min_size=1, max_size=4
).map(" ".join)


def write_files(root, files):
    """Write `files`, a text for each relative path, and return `root`. None is an empty placeholder for audio."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text or "", "utf-8")
    return root


def write_textgrid(path, tiers, end=9, file_format="long_textgrid"):
    document = textgrid.Textgrid()
    for name, intervals in tiers.items():
        document.addTier(textgrid.IntervalTier(name, intervals, 0, end))
    document.save(str(path), file_format, includeBlankSpaces=True)


def format_media_descriptor(url, relative="", origin=0):
    return f'<MEDIA_DESCRIPTOR MEDIA_URL="{url}" RELATIVE_MEDIA_URL="{relative}" TIME_ORIGIN="{origin}"/>'


def format_eaf(tiers, media="", texts=TIER_TEXTS, shuffle=None):
    """Return an ELAN document with the times of `SENTENCES`.

    `tiers` has a line of `name|parent|key in texts|subdivision|XML attributes` for each tier. The subdivision is
    `ref` (none), `split` (symbolic), `timed` or `unaligned`. `shuffle` reorders the annotations and the tiers in place.
    """
    slots = []
    annotation_numbers = count()
    sentence_ids = {}  # for each tier, the id of the first annotation of each sentence
    tier_elements = []
    for line in tiers.strip().split("\n"):
        name, parent, key, subdivision, attributes = [*line.strip().split("|"), "", ""][:5]
        annotations = []
        sentence_ids[name] = []
        for sentence_index, (text, (start, end, _)) in enumerate(zip(texts[key], SENTENCES, strict=True)):
            parts = text.split() if subdivision in ("split", "timed", "unaligned") else [text]
            inner_times = [start + index / 10 if subdivision == "timed" else None for index in range(1, len(parts))]
            slot_ids = [_add_time_slot(slots, seconds) for seconds in (start, *inner_times, end)]
            ids = [f"a{next(annotation_numbers)}" for _ in parts]
            for index, part in enumerate(parts):
                kind = "ALIGNABLE"
                references = f'TIME_SLOT_REF1="{slot_ids[index]}" TIME_SLOT_REF2="{slot_ids[index + 1]}"'
                if parent and subdivision in ("", "ref", "split"):
                    kind = "REF"
                    references = f'ANNOTATION_REF="{sentence_ids[parent][sentence_index]}"'
                    references += f' PREVIOUS_ANNOTATION="{ids[index - 1]}"' if index else ""
                annotations.append(_format_annotation(kind, ids[index], references, part))
            sentence_ids[name] += ids[:1]
        if shuffle:
            shuffle(annotations)
        if parent:
            attributes += f" PARENT_REF={quoteattr(parent)}"
        tier_elements.append(f"<TIER TIER_ID={quoteattr(name)} {attributes}>{''.join(annotations)}</TIER>")
    if shuffle:
        shuffle(tier_elements)
    coded_type = '<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="coded" CONTROLLED_VOCABULARY_REF="list"/>'
    body = f"<HEADER>{media}</HEADER><TIME_ORDER>{''.join(slots)}</TIME_ORDER>{''.join(tier_elements)}{coded_type}"
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>'


def _add_time_slot(slots, seconds):
    """Append a slot, unaligned if `seconds` is None, and return its id."""
    slot_id = f"t{len(slots)}"
    value = "" if seconds is None else f'TIME_VALUE="{round(1000 * seconds)}"'
    slots.append(f'<TIME_SLOT TIME_SLOT_ID="{slot_id}" {value}/>')
    return slot_id


def _format_annotation(kind, annotation_id, references, text):
    value = f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
    tag = f"{kind}_ANNOTATION"
    return f'<ANNOTATION><{tag} ANNOTATION_ID="{annotation_id}" {references}>{value}</{tag}></ANNOTATION>'


def format_toolbox_eaf(cues):
    """Return an ELAN document with a label tier, a translation tier, and `cues` on the tier tx@A."""
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{n}000"/>' for n in range(len(cues) + 1))
    labels = "".join(
        _format_annotation("ALIGNABLE", f"r{n}", f'TIME_SLOT_REF1="t{n}" TIME_SLOT_REF2="t{n + 1}"', f"s.{n}")
        for n, _ in cues
    )
    translations = "".join(_format_annotation("REF", f"f{n}", f'ANNOTATION_REF="r{n}"', "oui") for n, _ in cues)
    texts = "".join(_format_annotation("REF", f"x{n}", f'ANNOTATION_REF="r{n}"', text) for n, text in cues)
    return f"""<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>
<TIER TIER_ID="ref@A" PARTICIPANT="A">{labels}</TIER><TIER TIER_ID="free@A" PARTICIPANT="A">{translations}</TIER>
<TIER TIER_ID="tx@A" PARTICIPANT="A">{texts}</TIER></ANNOTATION_DOCUMENT>"""


def format_cues(template, cues):
    """Fill `template` for each (start second, text) in `cues`. Each cue lasts one second."""
    return "".join(template.format(start=start, end=start + 1, text=text) for start, text in cues)


def _build_whisper_segments(cues):
    return [{"id": start, "start": start, "end": start + 1, "text": f" {text}", "tokens": [7]} for start, text in cues]


# For each file suffix, a function from cues to the text of a transcript file.
FORMATTERS = {
    "srt": lambda cues: format_cues("{end}\n00:00:0{start},000 --> 00:00:0{end},000\n<i>{text}</i>\n\n", cues),
    "tight.srt": lambda cues: format_cues("{end}\n00:00:0{start},000 --> 00:00:0{end},000\n{{\\an8}}{text} .\n", cues),
    "loose.srt": lambda cues: format_cues(
        "{end}\n\n00:00:0{start},000 --> 00:00:0{end},000\n\nSPEAKER_00: {text} .\n\n\n\n", cues
    ),
    "vtt": lambda cues: (
        "WEBVTT\n\nNOTE 2 cues\n\n"
        + format_cues("cue-{start}\n00:0{start}.000 --> 00:0{end}.000 line:0\n<v Al B>{text}\n\n", cues)
    ),
    "sbv": lambda cues: format_cues("0:00:0{start}.000,0:00:0{end}.000\n{text}\n\n", cues),
    "txt": lambda cues: format_cues("[00:0{start}.000 --> 00:0{end}.000]  {text}\n", cues),
    "labels.txt": lambda cues: format_cues("{start}.0\t{end}.0\t{text}\n", cues),
    "tsv": lambda cues: "start\tend\ttext\n" + format_cues("{start}000\t{end}000\t{text}\n", cues),
    "json": lambda cues: json.dumps(
        {"text": format_cues(" {text}", cues), "segments": _build_whisper_segments(cues), "language": "en"}
    ),
    "x.json": lambda cues: json.dumps({"segments": _build_whisper_segments(cues)}, indent=2),
    "cpp.json": lambda cues: json.dumps({"model": {}, "transcription": [{"text": text} for _, text in cues]}, indent=1),
    "vendor.json": lambda cues: json.dumps(
        {"results": [{"alternatives": [{"transcript": text}, {"transcript": "ei"}]} for _, text in cues]}
    ),
    "list.json": lambda cues: json.dumps(_build_whisper_segments(cues), indent=1),
    "ctm": lambda cues: "".join(
        f"a 1 {start}.{index} 0.1 {word} 0.9\n" for start, text in cues for index, word in enumerate(text.split())
    ),
    "stm": lambda cues: ";; calls\n" + format_cues("a 1 al {start}.0 {end}.0 <o,f0,male> {text}\n", cues),
    "eaf": format_toolbox_eaf,
}
