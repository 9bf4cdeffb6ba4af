import pytest

from asr.errors import InputError
from asr.lexicon.dictionary import read_lexicon, write_lexicon
from asr.text.english import load_common_words
from asr.text.tokenizer import is_unspaced
from asr.training.data import vocabulary as vocabulary_module
from asr.training.data.vocabulary import build_vocabulary


def test_english_keeps_bundled_words_whose_phones_occur_in_the_corpus():
    vocabulary = build_vocabulary(
        ["Turn on the 2nd light, [noise] Zorblat!", "the well-lit room of Zorblat and Glimp, 1/2"]
    )
    assert not vocabulary.is_graphemic
    assert " ".join(vocabulary.sentences[0]) == "turn on the second light [noise] zorblat"
    assert list(vocabulary.guessed) == ["zorblat", "glimp"]
    assert vocabulary.unpronounced == ["1/2"]
    assert set(vocabulary.words) == {word for words in vocabulary.sentences for word in words} - {"[noise]", "1/2"}
    assert "night" in vocabulary.lexicon and "night" not in vocabulary.words
    assert "judge" not in vocabulary.lexicon


def test_english_with_many_singletons_uses_the_full_vocabulary():
    prose = " ".join(sorted(load_common_words())[::100])
    vocabulary = build_vocabulary([prose, *["it was the best of times"] * 30])
    assert len(vocabulary.words) > 100_000


@pytest.mark.parametrize(
    "text",
    [
        "ja nein links rechts start stop auf ab an aus",
        "Het was in de winter dat we met de trein naar het water gingen",
        "uno dos tres cuatro cinco seis siete ocho nueve cero",
        "La casa de mi padre no es tan grande como la de Maria",
        "Saya dan dia akan pergi ke pasar di kota",
        "oui non stop pause menu retour gauche droite haut bas",
        "a b c d e f",
    ],
)
def test_other_languages_get_a_graphemic_lexicon(text):
    vocabulary = build_vocabulary([text])
    assert vocabulary.is_graphemic and vocabulary.words and not vocabulary.unpronounced


def test_non_latin_scripts_do_not_read_the_bundled_model(monkeypatch, tmp_path):
    monkeypatch.setattr(vocabulary_module, "BUNDLED_MODEL_DIRECTORY", tmp_path)
    monkeypatch.setattr("asr.text.english.load_common_words", None)
    vocabulary = build_vocabulary(["Кто-то шёл в 1984 году, ok", *["он сказал 7"] * 10])
    assert vocabulary.sentences[0] == ["кто", "то", "шёл", "в", "1984", "году", "ok"]
    assert vocabulary.unpronounced == ["1984"]
    assert vocabulary.lexicon["7"][0].phones == ("7a", "7b", "7c", "7d")


def test_digit_corpus_gets_whole_word_units(tmp_path):
    vocabulary = build_vocabulary(["4 0 7", "10", "555-0134", "3.5"])
    assert vocabulary.sentences == [["4", "0", "7"], ["10"], list("5550134"), ["3.5"]]
    assert not vocabulary.unpronounced
    phones = [phone for (variant,) in vocabulary.lexicon.values() for phone in variant.phones]
    assert len(set(phones)) == len(phones)
    write_lexicon(vocabulary.lexicon, tmp_path / "digits.txt")
    assert read_lexicon(tmp_path / "digits.txt") == vocabulary.lexicon


def test_tone_digits_are_letters():
    vocabulary = build_vocabulary([" ".join(f"{initial}a{tone}" for initial in "mnl" for tone in "1234")])
    assert vocabulary.lexicon["ma3"][0].phones == ("m", "a", "3")


def test_user_lexicon_is_kept_and_extended_by_g2p(tmp_path):
    path = tmp_path / "lexicon.txt"
    path.write_text("one W AH N\nten T EH N\nnun N AH N\nzoo Z UW\nten-one T EH W AH N\n")
    vocabulary = build_vocabulary(["1 net ten-one one-ten 8 quip"], path)
    assert vocabulary.sentences == [["one", "net", "ten-one", "one", "ten", "8", "quip"]]
    assert vocabulary.lexicon == read_lexicon(path) | vocabulary.guessed
    assert (list(vocabulary.guessed), vocabulary.unpronounced) == (["net"], ["8", "quip"])
    assert "zoo" in vocabulary.words
    with pytest.raises(InputError, match="none of the transcripts' words"):
        build_vocabulary(["net tent"], path)


def test_unspaced_text_is_split_into_characters_unless_already_segmented():
    assert build_vocabulary(["我们 爱 你", "你 爱 我们"]).sentences[0] == ["我们", "爱", "你"]
    assert build_vocabulary(["今天很好。", "我们去wifi吧！"]).sentences == [
        [*"今天很好"],
        ["我", "们", "去", "wifi", "吧"],
    ]
    assert not is_unspaced("我们 爱 你") and is_unspaced("我们爱你")
    assert build_vocabulary(["ไม่ใช่"]).sentences == [["ไ", "ม่", "ใ", "ช่"]]
