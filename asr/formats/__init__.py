"""Writers of results: line formats hold a whole batch, and a media format holds one recording."""

# For each format, the suffixes that select it. A media format's files are given the first.
LINE_FORMATS = {"text": (".txt",), "tsv": (".tsv",), "json": (".json", ".jsonl"), "trn": (".trn",), "ctm": (".ctm",)}
MEDIA_FORMATS = {"srt": (".srt",), "vtt": (".vtt",), "textgrid": (".TextGrid",), "eaf": (".eaf",)}
FORMATS = LINE_FORMATS | MEDIA_FORMATS
ALIGNED_FORMATS = ("textgrid", "tsv", "srt", "vtt", "eaf", "ctm", "json")
