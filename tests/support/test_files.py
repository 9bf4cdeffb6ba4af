"""Reading text files: encoding detection, byte order marks and ANSI sequences."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from asr.errors import InputError
from asr.support.files import read_text

SENTENCES = [
    ("cp1252", "Le garçon a déjà mangé la crème brûlée près de la fenêtre."),
    ("cp1252", "Über die Brücke fährt ein großer grüner Wagen."),
    ("cp1252", "I don’t think that she said “turn on the light” to anyone."),
    ("cp1250", "Dzień dobry, proszę włączyć światło w dużym pokoju."),
    ("cp1250", "Děkuji, příští týden přijdu určitě včas."),
    ("cp1251", "Она открыла окно и долго смотрела на улицу."),
    ("koi8-r", "Она открыла окно и долго смотрела на улицу."),
    ("cp1253", "Καλημέρα, άνοιξε το παράθυρο σε παρακαλώ."),
    ("cp932", "今日はとても良い天気ですから、散歩に行きましょう。"),
]


@pytest.mark.parametrize("ascii_row_count", [0, 1000])
@pytest.mark.parametrize(("encoding", "sentence"), SENTENCES)
def test_legacy_encoding_is_detected_and_logged(tmp_path, caplog, encoding, sentence, ascii_row_count):
    text = "path\ttext\n" + "a.wav\tturn on the light\n" * ascii_row_count + f"b.wav\t{sentence}\n"
    (tmp_path / "a.tsv").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.tsv") == text
    assert len(caplog.messages) == 1
    assert "was read as" in caplog.text


def test_single_latin_1_line_is_decoded_and_quoted_in_the_warning(tmp_path, caplog):
    text = "HELLO  HH AH0 L OW1\n" * 20 + "DÉJÀ  D EY2 JH AA1\n"
    (tmp_path / "a.txt").write_bytes(text.encode("latin-1"))
    assert read_text(tmp_path / "a.txt") == text
    assert "if 'DÉJÀ' is wrong" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks_of_concatenated_files_are_removed(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("é one\r\n".encode(encoding) + "two\r\n".encode(encoding))
    assert read_text(tmp_path / "a.txt") == "é one\ntwo\n"


def test_ansi_sequences_are_removed(tmp_path):
    (tmp_path / "a.txt").write_text("\x1b[38;5;71mAnna:\x1b[0m hello [1m")
    assert read_text(tmp_path / "a.txt") == "Anna: hello [1m"
    (tmp_path / "grep.txt").write_text("say \x1b[01;31m\x1b[Khello\x1b[m\x1b[K")
    assert read_text(tmp_path / "grep.txt") == "say hello"


def test_binary_data_raises_input_error(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"one\n\xff\x00\x01" * 9)
    with pytest.raises(InputError, match=r"line 2: .*save the file as UTF-8"):
        read_text(tmp_path / "a.txt")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    text=st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"]),
)
@example("OTTO IS HERE", "utf-8")  # how a font file starts
@example('<meta charset="koi8-r"> é', "utf-8")
@example("+ADw- ~{ \x1b$B", "utf-8")
def test_unicode_text_round_trips(tmp_path_factory, text, encoding):
    path = tmp_path_factory.getbasetemp() / "unicode.txt"
    path.write_bytes(("\ufeff" * encoding.startswith("utf-16") + text).encode(encoding))
    assert read_text(path) == text
