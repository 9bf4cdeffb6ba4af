import random

import pytest

from asr.text.speaker_labels import split_speaker_labels


@pytest.mark.parametrize(
    ("document", "expected_labels"),
    [
        ("Ines: Ready?\nPaul: Nearly.", ["Ines", "Paul"]),
        ("Ines: ready\n\nPaul: nearly", ["Ines", None, "Paul"]),
        ("Ines Roy: One.\nInes Roy: Two.", ["Ines Roy", "Ines Roy"]),
        ("Dr. J. van Dam (she/her): One.\nO'Neil, Pat: Two.", ["Dr. J. van Dam", "O'Neil, Pat"]),
        ("Q: Where?\nA: Here.", ["Q", "A"]),
        ("SPEAKER_00: one", ["SPEAKER_00"]),
        ("speaker 2:one", ["speaker 2"]),
        ("[Anna]: one\ntwo\nthree", ["Anna", None, None]),
        ("One.\nINTERVIEWER: Two?\nThree.", [None, "INTERVIEWER", None]),
        ("ONE\n>> ANNA: TWO\n>> THREE", [None, "ANNA", None]),
        ("*CHI:\tmore juice .\n*MOT:\there .", ["CHI", "MOT"]),
        ("- Ines: One.\n**Paul:** Two.", ["Ines", "Paul"]),
        ("[00:01:02] Ines: One.\nPaul (01:10): Two.", ["Ines", "Paul"]),
        ("Ирина: Да.\nОлег Ким: Нет.", ["Ирина", "Олег Ким"]),
        ("Inès : Oui.\nPaul : Non.", ["Inès", "Paul"]),
        ("田中：はい\n佐藤：いいえ", ["田中", "佐藤"]),
        ("ليلى: نعم\nعمر: لا", ["ليلى", "عمر"]),
        ("सीता: हाँ\nराम: नहीं", ["सीता", "राम"]),
        ("ნინო: კი\nგია: არა", ["ნინო", "გია"]),
        ("Ines:\nOne.\nPaul:\nTwo.", ["Ines", None, "Paul", None]),
        ("Ines: One\ntwo\nthree\nPaul: Four\nNote: five", ["Ines", None, None, "Paul", None]),
        ("Title\nInes: One\nx\nx\nPaul: Two\nx\nInes: Three", [None, "Ines", None, None, "Paul", None, "Ines"]),
        ("pat's phone: One.\nInes: Two.\npat's phone: Three.", ["pat's phone", "Ines", "pat's phone"]),
    ],
)
def test_labels_are_detected(document, expected_labels):
    assert [label for label, _ in split_speaker_labels(document.split("\n"))] == expected_labels


@pytest.mark.parametrize(
    "document",
    [
        "He said: go\nShe said: no\nHe said: now",
        "Il a dit : viens\nElle a répondu : non",
        "Note: the lid is hot\nWarning: do not open it",
        "NOTE: The lid is hot",
        "DNA: the code of life",
        "Step 1: Mix.\nStep 2: Bake.",
        "Meet At 10:30\nLeave At 11:45",
        "Silence: nobody came.",
        "It was late.\nSilence: nobody came.\nWe left.\nParis: a dream.\nThe end.",
        "Ka: ku:n ta:\nmi ta:\nPo: si:n\nna ka:",
        "他说：走吧\n她说：不行",
        "See https://example.org\nOr https://example.com",
        "",
    ],
)
def test_spoken_prefixes_are_not_labels(document):
    lines = document.split("\n")
    assert split_speaker_labels(lines) == [(None, line) for line in lines]


def test_only_the_first_prefix_is_removed():
    assert split_speaker_labels(["Ines: Paul: come\nhere", "Paul:  No. "]) == [
        ("Ines", "Paul: come\nhere"),
        ("Paul", "No."),
    ]


def test_random_lines_lose_only_a_prefix():
    generator = random.Random(1)
    fragments = ["Ines", "PAUL", "go", ":", ": ", "：", " ", "[", "]", "(", ")", ">>", "10", "田中", "*", "-"]
    label_count = 0
    for _ in range(1000):
        lines = ["".join(generator.choices(fragments, k=generator.randrange(7))) for _ in range(3)]
        for line, (label, text) in zip(lines, split_speaker_labels(lines), strict=True):
            assert text == line if label is None else line.rstrip().endswith(text) and label.split()[0] in line
            label_count += label is not None
    assert label_count > 20
