"""Inferring a tier's role, speaker and channel from its name. Suffixes and directory names follow the same rules."""

import re
from enum import Enum, auto

from asr.annotations.parsing import casefold_name, normalize_name
from asr.errors import InputError


class TierError(InputError):
    """Several texts could be the transcript, so the user must name one with `--tier`."""


class TierRole(Enum):
    LABEL = auto()  # numbers the sentences, which are on a dependent tier
    DESCRIPTION = auto()  # a translation, a gloss, phones or notes
    PHONETIC = auto()
    WORDS = auto()
    TEXT = auto()


def _compile_word_pattern(alternatives: str) -> re.Pattern[str]:
    """Return a pattern that matches one of the regex `alternatives` where no letter adjoins it."""
    return re.compile(rf"(?<![^\W\d_])(?:{alternatives})(?![^\W\d_])", re.IGNORECASE)


# The first match wins. The abbreviations are Toolbox's and FLEx's, and those in capitals are WebMAUS's.
_ROLE_PATTERNS = {
    TierRole.LABEL: _compile_word_pattern("r[eé]f|reference|segnum|paragraph|interlinear|title"),
    TierRole.DESCRIPTION: _compile_word_pattern(
        "phones?|phonemes?|phn|syllables?|tones?|tobi|pitch|morph(?:[eè]me)?s?|morfemas?|морфем[аы]|pos|lemmas?|"
        "gloss?(?:es?|as?|en)?|gls|глосс[аы]|translations?|transl|trad(?:uction|ucci[oó]n|u[cç][aã]o|uzione)?|"
        "[uü]bersetzung|vertaling|terjemahan|перевод|翻[译譯訳]|ft[a-z]?|mb|ge|ps|nt|punct|phrase-lit|"
        "not[ae]s?|comment(?:aire)?s?|coment[aá]rios?|kommentare?|комментари[ийя]|примечани[ея]|"
        "events?|noises?|gestures?|gaze|(?-i:(?<!ORT-)MAU|KAN|KAS|MAS|TRN|SPK-MAU)"
    ),
    TierRole.PHONETIC: _compile_word_pattern("phon[eé]ti(?:cs?|que)|fon[eé]tica|ipa|sampa"),
    TierRole.WORDS: _compile_word_pattern("words?|(?-i:ORT(?:-MAU)?)"),
    TierRole.TEXT: _compile_word_pattern(
        "text[eo]?s?|txt?|trs|trans[ck]ript(?:ion|ie)?s?|transcri(?:pci[oó]n|[cç][aã]o)|trascrizione|transkripsi|"
        "sentences?|utterances?|utt|phrases?|frases?|[eé]nonc[eé]s?|speech|silences|ortho?|orthograph(?:y|ic|i?e)|"
        "ortograf[ií]a|текст|транскрипция|расшифровка|предложени[ея]|[转轉][写寫]"
    ),
}
_FLEX_LANGUAGE = re.compile(r"(?<=-txt)-.*")
_CHANNEL = re.compile(r"@channel ([1-9]\d?)$")  # as `formats.eaf` writes it


def infer_role(name: str, speaker: str | None = None) -> TierRole | None:
    """Return the role that `name` states. `speaker` and a FLEx language tag are ignored, as they may look like one."""
    name = _FLEX_LANGUAGE.sub("", normalize_name(name))
    if speaker and "@" not in name:
        name = _compile_word_pattern(re.escape(speaker)).sub("", name, count=1)
    for part in name.split("@"):
        for role, pattern in _ROLE_PATTERNS.items():
            if pattern.search(part):
                return role
    return None


def infer_speaker(name: str) -> str | None:
    """Return the part of `name` after its @, or else what remains without role words such as `text`."""
    text_pattern = _ROLE_PATTERNS[TierRole.TEXT]
    prefix, separator, speaker = _CHANNEL.sub("", _FLEX_LANGUAGE.sub("", name)).partition("@")
    if separator and not text_pattern.fullmatch(speaker):
        return speaker.strip() or None
    remainder = _ROLE_PATTERNS[TierRole.WORDS].sub("", text_pattern.sub("", prefix)).strip(" -_:()")
    return None if remainder in ("", "default") else remainder


def infer_channel(name: str) -> int | None:
    match = _CHANNEL.search(name)
    return int(match[1]) if match else None


def match_tier_names(query: str, names: list[str]) -> list[str]:
    """Return the `names` that equal `query` whole or up to an @, or else that contain it as a word.

    Case is ignored, and commas in `query` separate alternatives.
    """
    folded_names = {name: casefold_name(name) for name in names}
    matches = set()
    for term in {casefold_name(part.strip()) for part in (query, *query.split(",")) if part.strip()}:
        exact_matches = {
            name
            for name, folded in folded_names.items()
            if term in (folded.partition("@")[0], folded.removeprefix("*"))
        }
        word_pattern = re.compile(rf"(?<![^\W_]){re.escape(term)}(?![^\W_])")
        matches |= exact_matches or {name for name, folded in folded_names.items() if word_pattern.search(folded)}
    return [name for name in names if name in matches]
