import itertools
import math
import pickle
import re
import statistics

import pytest
from conftest import DATA, HELLO_TEXT
from hypothesis import given, settings
from hypothesis import strategies as st

import asr
from asr.lm.grammar import GrammarMatch, build_phrase_grammar, read_grammar


def compile_grammar(text, directory):
    (directory / "g.gram").write_text(text, "utf-8")
    return read_grammar(directory / "g.gram")


def compute_probability(grammar, words):
    """Return the probability of `words` in the automaton arrays that the decoder reads."""
    automaton = grammar.to_automaton()
    state = automaton.start_state
    total = 0.0
    for word in words:
        arcs = {grammar.words[automaton.word_ids[arc]]: arc for arc in range(*automaton.arc_offsets[state : state + 2])}
        if word not in arcs:
            return 0.0
        total += float(automaton.weights[arcs[word]])
        state = automaton.targets[arcs[word]]
    return math.exp(total + automaton.final_weights[state])


def extend_with_regexes(children):
    """Return a strategy that combines `children`, which are pairs of a JSGF expansion and an equivalent regex."""
    forms = [("({0} {2})", "(?:{1}{3})"), ("({0} | {2})", "(?:{1}|{3})"), ("[{0}]", "(?:{1})?")]
    forms += [("({0})*", "(?:{1})*"), ("({0})+", "(?:{1})+")]
    return st.builds(
        lambda form, left, right: tuple(template.format(*left, *right) for template in form),
        st.sampled_from(forms),
        children,
        children,
    )


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.recursive(st.sampled_from([("a", "a"), ("B", "b"), ("<c>", "c")]), extend_with_regexes, max_leaves=6))
def test_grammar_accepts_the_same_language_as_a_regular_expression(tmp_path_factory, pair):
    grammar = compile_grammar(
        f"#JSGF V1.0;\ngrammar g;\npublic <s> = {pair[0]};\n<c> = c;", tmp_path_factory.getbasetemp()
    )
    for length in range(5):
        for words in itertools.product("abc", repeat=length):
            assert grammar.accepts_sentence(words) == bool(re.fullmatch(pair[1], "".join(words)))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(["public", "<a>", "<b>", "x", "grammar", "/2/", "/0/", *'=;|()[]*+{}"/<']), max_size=9))
def test_arbitrary_text_compiles_or_raises_an_error_naming_the_file(tmp_path_factory, tokens):
    try:
        assert compile_grammar("public <a> = " + " ".join(tokens) + ";", tmp_path_factory.getbasetemp()).words
    except asr.InputError as error:
        assert "g.gram" in str(error)


# In this reference implementation, a language maps each sentence of up to four letters to its best parse's probability.
def compute_union(*weighted_languages):
    total_weight = sum(weight for weight, _ in weighted_languages)
    union = {}
    for weight, language in weighted_languages:
        for sentence, probability in language.items():
            union[sentence] = max(union.get(sentence, 0), probability * weight / total_weight)
    return union


def concatenate_languages(left, right):
    language = {}
    for (prefix, p), (suffix, q) in itertools.product(left.items(), right.items()):
        if len(prefix + suffix) <= 4:
            language[prefix + suffix] = max(language.get(prefix + suffix, 0), p * q)
    return language


def compute_kleene_plus(language):
    closure = {}
    for _ in range(5):
        closure = compute_union((1, language), (1, concatenate_languages(language, closure)))
    return closure


def list_combinations(left, right, left_weight, right_weight):
    """Apply each JSGF operator to `left` and `right`, which are pairs of an expansion and its language."""
    left_text, left_language = left
    right_text, right_language = right
    return [
        (
            f"(/{left_weight}/ {left_text} | /{right_weight}/ {right_text})",
            compute_union((left_weight, left_language), (right_weight, right_language)),
        ),
        (f"({left_text} {right_text})", concatenate_languages(left_language, right_language)),
        (f"({left_text} | {right_text})", compute_union((1, left_language), (1, right_language))),
        (f"[{left_text}]", compute_union((1, left_language), (1, {"": 1}))),
        (f"({left_text})+", compute_kleene_plus(left_language)),
        (f"({left_text})*", compute_union((1, compute_kleene_plus(left_language)), (1, {"": 1}))),
    ]


def extend_with_languages(children):
    weights = st.sampled_from([0, 0.1, 3]), st.sampled_from([1, 25])
    return st.builds(list_combinations, children, children, *weights).flatmap(st.sampled_from)


EXPANSIONS = st.recursive(st.sampled_from([(word, {word: 1}) for word in "ab"]), extend_with_languages, max_leaves=5)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(EXPANSIONS, EXPANSIONS)
def test_sentence_probability_is_that_of_its_best_parse(tmp_path_factory, first, second):
    grammar = compile_grammar(
        f"public <s> = /3/ {first[0]} | /1/ <t>; <t> = {second[0]};", tmp_path_factory.getbasetemp()
    )
    language = compute_union((3, first[1]), (1, second[1]))
    for words in itertools.chain.from_iterable(itertools.product("ab", repeat=length) for length in range(5)):
        assert compute_probability(grammar, words) == pytest.approx(language.get("".join(words), 0), rel=1e-4, abs=0)


def test_non_determinizable_weighted_loops_keep_their_language(tmp_path):
    grammar = compile_grammar("public <s> = (/3/ a | /1/ b)+ x; public <t> = (a | b)+ y;", tmp_path)
    assert compute_probability(grammar, "aabx") == pytest.approx(3 / 4 * 3 / 4 * 1 / 4 / 2**4)
    assert grammar.accepts_sentence("a" * 20_000 + "y") and not grammar.accepts_sentence("a" * 20_000)


def test_weights_apply_in_right_recursion_and_java_notation(tmp_path):
    grammar = compile_grammar("public <s> = / 3f / a <s> | /1e0/ b | /.0/ c;", tmp_path)
    assert compute_probability(pickle.loads(pickle.dumps(grammar)), "aab") == pytest.approx(3 / 4 * 3 / 4 * 1 / 4)
    assert grammar.words == ["a", "b"]


def test_unweighted_grammar_has_uniform_arc_probabilities(tmp_path):
    grammar = compile_grammar("public <s> = (a | b) [c | d] | e;", tmp_path)
    assert [compute_probability(grammar, sentence) for sentence in ("e", "a", "bd")] == pytest.approx(
        [1 / 3, 1 / 9, 1 / 9]
    )


@pytest.mark.parametrize(
    ("alternatives", "expected"),
    [
        ("/9/ onn | /1/ ohn", "onn"),
        ("/1/ onn | /9/ ohn", "ohn"),
        ("/1e-300/ onn | /1/ ohn", "ohn"),
        ("/0/ onn | /1/ awn", "awn"),
    ],
)
def test_weights_determine_the_recognized_word(model_directory, tmp_path, alternatives, expected):
    entries = "".join(f"{word} AA N\n" for word in ("onn", "ohn")) + "awn AO N\n"
    (tmp_path / "lexicon.txt").write_text((model_directory / "lexicon.txt").read_text() + entries)
    compile_grammar(f"public <s> = hello please turn ({alternatives}) the kitchen light;", tmp_path)
    recognizer = asr.load(model_directory, lexicon=tmp_path / "lexicon.txt", grammar=tmp_path / "g.gram")
    assert recognizer.recognize(DATA / "hello.wav").text == HELLO_TEXT.replace(" on ", f" {expected} ")


def test_qualified_rule_names_resolve(tmp_path):
    text = "grammar org.home.lights; public <s> = <lights.t> <org.home.lights.t> <t>; <t> = a;"
    assert compile_grammar(text, tmp_path).accepts_sentence("aaa")


@pytest.mark.parametrize(
    ("declared", "actual", "word"),
    [
        ("ISO8859-1 fr", "latin-1", "thé"),
        ("ISO8859_5", "iso8859-5", "да"),
        ("Cp1250 pl", "cp1250", "łódź"),
        ("SJIS ja", "shift_jis", "はい"),
        ("ISO8859-1", "utf-8", "thé"),
        ("unheard-of", "utf-8-sig", "thé"),
    ],
)
def test_header_encoding_is_used_unless_the_file_is_utf8(tmp_path, declared, actual, word):
    (tmp_path / "g.gram").write_text(f"#JSGF V1.0 {declared};\npublic <s> = {word};", actual)
    assert read_grammar(tmp_path / "g.gram").words == [word]


@pytest.mark.parametrize("declared", ["unheard-of", "hex", "UTF-8"])
def test_wrong_header_encoding_is_an_error(tmp_path, declared):
    (tmp_path / "g.gram").write_text(f"#JSGF V1.0 {declared};\npublic <s> = thé;", "latin-1")
    with pytest.raises(asr.InputError, match=r"g.gram, line \d: .*UTF-8"):
        read_grammar(tmp_path / "g.gram")


@pytest.mark.parametrize(
    ("expansion", "words"),
    [
        ('a "*" b', "a * b"),
        ('"a = b"', "a = b"),
        ('a # "." "\\"" b', 'a # . " b'),
        ("a (? | b)", "a ?"),
        ('a, <t> , "b ?" c! "" .', "a t b c"),
    ],
)
def test_symbols_are_words_but_punctuation_beside_words_is_not(tmp_path, expansion, words):
    assert compile_grammar(f"public <s> = {expansion}; <t> = t;", tmp_path).accepts_sentence(words.split())


def test_symbol_is_recognized_only_with_a_lexicon_entry(model_directory, tmp_path):
    compile_grammar('public <s> = hello please turn ("+" | "-") the kitchen light;', tmp_path)
    with pytest.raises(asr.InputError, match=r"cannot be pronounced: \+, -"):
        asr.load(model_directory, grammar=tmp_path / "g.gram")
    (tmp_path / "lexicon.txt").write_text((model_directory / "lexicon.txt").read_text() + "+ AA N\n- S IH K S\n")
    recognizer = asr.load(model_directory, lexicon=tmp_path / "lexicon.txt", grammar=tmp_path / "g.gram")
    assert recognizer.recognize(DATA / "hello.wav").text == HELLO_TEXT.replace(" on ", " + ")


def test_comments_tags_weights_quotes_and_right_recursion_parse(tmp_path):
    text = '// a\npublic <s> = /2/ "New York" {city} | /0.5/ go <more>; /* b\n */ <more> = on <more> | <NULL>;'
    grammar = compile_grammar(text, tmp_path)
    assert [grammar.accepts_sentence(sentence.split()) for sentence in ("new york", "go on on", "go", "new", "on")] == [
        1,
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<a> = x;", "no public rule"),
        ("public <a> = x\n| <b>;", "line 2: there is no rule <b>"),
        ("public <a> = <a> x | x;", "refers to itself"),
        ("public <a> = (x;", "expected '\\)'"),
        ("public <a> = " + "(" * 500 + "x" + ")" * 500 + ";", "nested"),
        ("public <a> = x {never closed;", "found '{'"),
        ("grammar g; public <a> = <other.b>; <b> = x;", "no rule <other.b>"),
        ("public <a> = /1/ x\n| y;", "line 2: only some of these alternatives"),
        ("public <a> = x | /1/ y;", "only some of these alternatives"),
        ("public <a> = /0/ x | /0/ y;", "weight 0"),
        ("public <a> = x /2/ y;", "inside an alternative"),
        *((f"public <a> = /{text}/ x;", "is not a weight") for text in ("-1", "1e999", "nan", "1,5", "1.2.3", "high")),
    ],
)
def test_invalid_grammar_raises_a_specific_error(tmp_path, text, message):
    with pytest.raises(asr.InputError, match=message):
        compile_grammar(text, tmp_path)


def test_deep_and_wide_grammars_within_the_limits_compile(tmp_path):
    assert compile_grammar("public <a> = " + "[x " * 100 + "]*" * 100 + ";", tmp_path).accepts_sentence(["x"] * 3)
    loop = compile_grammar("public <a> = (" + "|".join(f"w{n}" for n in range(20_000)) + ")+;", tmp_path)
    assert loop.accepts_sentence(["w19999", "w0"])


def test_in_grammar_speech_has_high_confidence_and_other_speech_low(tmp_path):
    compile_grammar("public <s> = [hello] [please] turn (on | off) the (kitchen | garden) (light | fan);", tmp_path)
    in_grammar = asr.load(grammar=tmp_path / "g.gram").recognize(DATA / "hello.wav")
    assert in_grammar.text == HELLO_TEXT
    assert statistics.median(word.confidence for word in in_grammar.words) > 0.8
    compile_grammar("public <s> = yes | no;", tmp_path)
    out_of_grammar = asr.load(grammar=tmp_path / "g.gram").recognize(DATA / "hello.wav")
    assert max((word.confidence for word in out_of_grammar.words), default=0) < 0.3


def test_numbers_are_verbalized_within_the_vocabulary(tmp_path):
    (tmp_path / "timer.gram").write_text("public <timer> = wait (2 | 21 | 7) minutes;")
    grammar = read_grammar(tmp_path / "timer.gram", {"two", "twenty", "one"})
    assert all(grammar.accepts_sentence(f"wait {number} minutes".split()) for number in ("two", "twenty one", "7"))
    assert not grammar.accepts_sentence(["wait", "twenty", "minutes"])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", GrammarMatch(0, is_complete=False, can_continue=True)),
        ("a", GrammarMatch(1, is_complete=True, can_continue=True)),
        ("ab", GrammarMatch(1, is_complete=False, can_continue=True)),
        ("abc", GrammarMatch(3, is_complete=True, can_continue=False)),
        ("abca", GrammarMatch(3, is_complete=False, can_continue=False)),
        ("b", GrammarMatch(0, is_complete=False, can_continue=False)),
    ],
)
def test_match_prefix_finds_the_longest_sentence(words, expected):
    grammar = build_phrase_grammar(["a", "abc"])
    assert grammar.match_prefix(map(grammar.words.index, words)) == expected
