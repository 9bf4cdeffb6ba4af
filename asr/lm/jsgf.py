"""A recursive-descent parser for the JSpeech Grammar Format (JSGF)."""

import math
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from asr.errors import InputError
from asr.support.files import StrPath, read_bytes, read_text
from asr.text.tokenizer import normalize_word, tokenize_transcript

MAX_NESTING_DEPTH = 100
_MAX_TOKENS = 1_000_000

_ENCODING = re.compile(rb"\s*#(?i:JSGF) +[^\s;]+ +([\w.:-]+)")
_IGNORED = r"\#(?i:JSGF)[^;\n]*;?|//[^\n]*|/\*.*?\*/|\{(?:\\.|[^\\}])*\}"  # the header, comments and tags
_WEIGHT = r"/\s*[^\s/*]+\s*/"
_TOKEN = re.compile(rf"""{_IGNORED}|({_WEIGHT}|<[^<>\s]+>|"(?:\\.|[^\\"])*"|[^\s;=|*+()\[\]<>{{}}/"]+|\S)""", re.DOTALL)
_CLOSING_BRACKETS = {"(": ")", "[": "]"}
_SEQUENCE_TERMINATORS = frozenset(';=|*+)]<>{}/"')
_PUNCTUATION = ",.:;?!…¿¡'\"‘’“”«»–—、。，？！،؟।"  # unlike + or #, these are not spoken when they are beside words


class Expansion(NamedTuple):
    """A node of a rule's syntax tree.

    By `kind`, `content` is a word, a rule name, the items of a sequence, the (positive weight, expansion) pairs of
    alternatives, or the expansion that is repeated one or more times.
    """

    kind: Literal["word", "rule", "sequence", "alternatives", "repeat"]
    content: Any
    line_number: int = 0


_NULL = Expansion("sequence", ())
_VOID = Expansion("alternatives", ())


class Rules(NamedTuple):
    expansions: dict[str, Expansion]  # by rule name
    public_names: list[str]
    has_weights: bool


def read_rules(path: StrPath) -> Rules:
    return _Parser(read_text(path, _detect_encoding(path)), path).parse_rules()


def _detect_encoding(path: StrPath) -> str | None:
    """Return the encoding that the header names, or UTF-8 if the file is valid UTF-8: editors leave headers stale."""
    data = read_bytes(path) if Path(path).is_file() else b""  # a pipe can be read only once
    if not (header := _ENCODING.match(data)):
        return None
    if data.decode(errors="ignore").encode() == data:
        return "utf-8"
    encoding = header[1].decode()
    try:
        "a".encode(encoding)
    except LookupError, UnicodeError:
        raise InputError(f"the header's encoding, {encoding}, is unknown; save the file as UTF-8", path, 1) from None
    return encoding


def _tokenize_grammar(text: str, path: StrPath) -> list[tuple[str, int]]:
    """Return (token, line number) for each token of `text`, followed by an empty token for the end of the file."""
    tokens = []
    line_number = 1
    offset = 0
    for match in _TOKEN.finditer(text):
        line_number += text.count("\n", offset, match.start())
        offset = match.start()
        if match[1]:
            tokens.append((match[1], line_number))
        if match[1] in ("{", "/"):  # unclosed, so a syntax error; scanning on would take quadratic time
            break
        if len(tokens) > _MAX_TOKENS:
            raise InputError(f"is over the limit of {_MAX_TOKENS:,} tokens; use an n-gram model", path)
    return [*tokens, ("", line_number)]


class _Parser:
    def __init__(self, text: str, path: StrPath) -> None:
        self._path = path
        self._stack = _tokenize_grammar(text, path)[::-1]
        self._grammar_name = ""
        self._has_weights = False

    def parse_rules(self) -> Rules:
        expansions: dict[str, Expansion] = {}
        public_names = []
        while self._next_token:
            if self._next_token.lower() == "import":
                raise self._make_error("imports are not supported; copy the rules into this file")
            if self._accept_token("grammar"):
                self._grammar_name = self._pop_token()
            else:
                is_public = self._accept_token("public")
                name = self._strip_qualifier(self._next_token)
                if not re.fullmatch("<.+>", name) or name in expansions:
                    raise self._make_error(f"expected a new rule's name in <>, but found '{name}'")
                self._pop_token()
                self._expect_token("=")
                expansions[name] = self._parse_alternatives(depth=0)
                if is_public:
                    public_names.append(name)
            self._expect_token(";")
        return Rules({"<NULL>": _NULL, "<VOID>": _VOID} | expansions, public_names, self._has_weights)

    def _parse_alternatives(self, depth: int) -> Expansion:
        if depth > MAX_NESTING_DEPTH:
            raise self._make_error(f"brackets are nested more than {MAX_NESTING_DEPTH} deep; flatten them")
        alternatives: list[tuple[float, Expansion]] = []
        is_weighted = self._is_at_weight
        self._has_weights |= is_weighted
        while not alternatives or self._accept_token("|"):
            if self._is_at_weight != is_weighted:
                raise self._make_error("only some of these alternatives have a weight; give one to each, or to none")
            weight = self._parse_weight() if is_weighted else 1.0
            alternatives.append((weight, self._parse_sequence(depth)))
        alternatives = [(weight, expansion) for weight, expansion in alternatives if weight > 0]
        if not alternatives:
            raise self._make_error("each of these alternatives has weight 0; raise one, or write <VOID>")
        return Expansion("alternatives", alternatives)

    def _parse_weight(self) -> float:
        try:
            weight = float(self._next_token.strip("/").strip().rstrip("fFdD"))  # as in Java, 8f is a number
        except ValueError:
            weight = math.nan
        if not 0 <= weight < math.inf:
            token = " ".join(self._next_token.split())
            raise self._make_error(f"{token} is not a weight; write a non-negative number, as in /0.5/")
        self._pop_token()
        return weight

    def _parse_sequence(self, depth: int) -> Expansion:
        first_token = self._next_token
        items = []
        while self._next_token and self._next_token not in _SEQUENCE_TERMINATORS:
            if self._is_at_weight:
                raise self._make_error("a weight is inside an alternative; put it first, as in: /2/ yes | /1/ no")
            items.append(self._parse_item(depth))
        if not items:
            raise self._make_error(f"expected a word or a rule, but found '{self._next_token}'")
        if items == [_NULL] and first_token != '""':  # punctuation that is alone in its sequence is a word
            return Expansion("word", first_token)
        return Expansion("sequence", items)

    def _parse_item(self, depth: int) -> Expansion:
        token, line_number = self._stack.pop()
        if token in _CLOSING_BRACKETS:
            item = self._parse_alternatives(depth + 1)
            self._expect_token(_CLOSING_BRACKETS[token])
            if token == "[":
                item = _make_optional(item)
        elif token.startswith("<"):
            item = Expansion("rule", self._strip_qualifier(token), line_number)
        else:
            item = Expansion("sequence", tuple(Expansion("word", word) for word in _extract_words(token)))
        if self._accept_token("*"):
            return _make_optional(Expansion("repeat", item))
        return Expansion("repeat", item) if self._accept_token("+") else item

    def _strip_qualifier(self, rule_name: str) -> str:
        """Remove this grammar's name from `rule_name`: in grammar com.acme.g, <com.acme.g.b> and <g.b> are <b>."""
        qualifier, _, name = rule_name[1:].rpartition(".")
        is_local = qualifier and qualifier in (self._grammar_name, self._grammar_name.rpartition(".")[2])
        return "<" + name if is_local else rule_name

    @property
    def _next_token(self) -> str:
        return self._stack[-1][0]

    @property
    def _is_at_weight(self) -> bool:
        return self._next_token.startswith("/") and self._next_token != "/"

    def _pop_token(self) -> str:
        """Consume and return the next token. The empty end-of-file token is never consumed."""
        return self._next_token and self._stack.pop()[0]

    def _accept_token(self, token: str) -> bool:
        """Consume the next token if it is `token`, ignoring case, and return whether it was."""
        return self._next_token.lower() == token and bool(self._pop_token())

    def _expect_token(self, token: str) -> None:
        if not self._accept_token(token):
            raise self._make_error(f"expected '{token}', but found '{self._next_token or 'the end of the file'}'")

    def _make_error(self, message: str) -> InputError:
        return InputError(message, self._path, self._stack[-1][1])


def _extract_words(token: str) -> list[str]:
    """Return the normalized words of `token`. A symbol such as + is a word, which needs a lexicon entry."""
    is_quoted = token.startswith('"')
    parts = re.sub(r"\\(.)", r"\1", token[1:-1]).split() if is_quoted else [token]
    spoken_parts = [part for part in parts if part.strip(_PUNCTUATION)] or (parts if is_quoted else [])
    return [word for part in spoken_parts for word in tokenize_transcript(part) or [normalize_word(part)]]


def _make_optional(item: Expansion) -> Expansion:
    return Expansion("alternatives", [(1.0, item), (1.0, _NULL)])
