"""The HTML error report."""

import base64
import html
import io
import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile
from conftest import DATA, read_sample_rows, run_cli, write_manifest

from asr.audio import read_audio
from asr.formats import page
from asr.scoring import score_files, wer

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"
# Clicks and types in the page, then replaces the document body with the observed results as JSON.
INTERACTION_SCRIPT = """<script>
const getIds = () => [...document.querySelectorAll("#list tbody tr")].map((row) => row.cells[0].textContent);
const enterQuery = (text) => Object.assign($("#search"), { value: text }).dispatchEvent(new Event("input"));
const observed = { worst: getIds(), images: document.images.length };
$("#next").click(); observed.next = getIds().length;
$("[data-sort=id]").click(); observed.sorted = getIds().slice(1, 4);
enterQuery("ZOË"); observed.searched = getIds();
$("[data-find='go → no']").click(); observed.confused = getIds();
document.body.replaceChildren(JSON.stringify(observed));
</script>"""


def read_page_rows(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def test_page_has_the_reference_word_count_and_the_cue_speakers(tmp_path):
    cues = "WEBVTT\n\n00:00.000 --> 00:01.000\n<v Al>we paid 105\n\n00:01.000 --> 00:02.000\n<v Bo>thank you\n"
    (tmp_path / "ref.vtt").write_text(cues)
    (tmp_path / "hyp.txt").write_text("we paid one hundred and five thank you")
    score = score_files(tmp_path / "ref.vtt", tmp_path / "hyp.txt")
    path = tmp_path / "report.html"
    page.write_page(path, {"system": score})
    assert read_page_rows(path)[0][1] == "Al, Bo"
    assert f'id="word-counts" type="application/json">[{score.words}]<' in path.read_text("utf-8")


def test_the_worst_recordings_are_embedded_and_the_rest_linked(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_EMBEDDED_BYTES", 25_000)
    rows = [
        (shutil.copy(path, tmp_path / f"é #{index}.ogg"), speaker, text)
        for index, (path, speaker, text) in enumerate(read_sample_rows()[:6])
    ]
    rows.append(("gone.wav", "", "yes"))
    reference = write_manifest(tmp_path / "reference.tsv", rows)
    hypothesis = write_manifest(tmp_path / "hypothesis.tsv", [*rows[:4], (rows[4][0], "", ""), *rows[5:]])
    page_path = tmp_path / "out" / "report.html"
    page.write_page(page_path, {"system": score_files(reference, hypothesis)})
    audio_urls = {row[0]: row[2] for row in read_page_rows(page_path)}
    assert audio_urls.pop("gone.wav") is None
    assert next(iter(audio_urls)) == str(rows[4][0])
    embedded = [url for url in audio_urls.values() if url.startswith("data:")]
    assert 0 < sum(map(len, embedded)) <= 25_000
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(embedded[0].partition(",")[2])))
    assert np.corrcoef(samples, read_audio(rows[4][0], rate))[0, 1] > 0.95
    links = list(audio_urls.items())[len(embedded) :]
    assert links
    assert all("#" not in link and (page_path.parent / unquote(link)).samefile(name) for name, link in links)


def test_clip_audio_is_limited_to_its_interval(tmp_path, monkeypatch):
    shutil.copy(DATA / "hello.wav", tmp_path)
    (tmp_path / "reference.csv").write_text(
        "path,start,end,id,text\nhello.wav,0,0.5,k1,hello\nhello.wav,0.5,2,k2,please\n"
    )
    (tmp_path / "hypothesis").write_text("k1 no\nk2 please\n")
    monkeypatch.setattr(page, "MAX_EMBEDDED_SECONDS", 1)
    page.write_page(
        tmp_path / "report.html", {"system": score_files(tmp_path / "reference.csv", tmp_path / "hypothesis")}
    )
    embedded_url, linked_url = (row[2] for row in read_page_rows(tmp_path / "report.html"))
    assert soundfile.info(io.BytesIO(base64.b64decode(embedded_url.partition(",")[2]))).duration == pytest.approx(0.5)
    assert linked_url == "hello.wav#t=0.5,2.0"


@pytest.mark.parametrize("output", ["reference.html", "hello.wav", ".", "hello.wav/report.html"])
def test_invalid_output_path_is_rejected_before_scoring(tmp_path, output):
    shutil.copy(DATA / "hello.wav", tmp_path)
    write_manifest(tmp_path / "reference.html", [("hello.wav", "", "hello")])
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments in (["wer", "reference.html", "missing"], ["evaluate", "reference.html", "-m", "missing"]):
        process = run_cli(*arguments, "--html", output, cwd=tmp_path)
        assert (process.returncode, process.stderr.split(": ")[1]) == (1, output)
    assert original_files == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_browser_paginates_sorts_searches_and_escapes_markup(tmp_path):
    reference = {f"u{index}": "go on" for index in range(60, 0, -1)} | {MARKUP: "a b c", "u7": "call Zoë"}
    hypothesis = reference | {MARKUP: "", "u9": "no on"}
    path = tmp_path / "report.html"
    page.write_page(path, {MARKUP: wer(reference, hypothesis)})
    path.write_text(path.read_text("utf-8").replace("</body>", INTERACTION_SCRIPT), "utf-8")
    observed = run_in_browser(path)
    assert observed.pop("worst")[:2] == [MARKUP, "u9"]
    assert observed == {"images": 0, "next": 11, "sorted": ["u1", "u2", "u3"], "searched": ["u7"], "confused": ["u9"]}


def score_long_utterance():
    reference = {
        "call": " ".join(
            f"the 25 word{index // 26}{chr(97 + index % 26)} is in the".replace("0", "") for index in range(100)
        )
    }
    styles = {
        "digits": reference["call"],
        "words": reference["call"].replace("25", "two five"),
        "short": reference["call"][:900],
    }
    return {f"out/{name}": wer(reference, {"call": text}) for name, text in styles.items()}


def test_blocks_start_at_the_same_words_for_every_system(tmp_path):
    page.write_page(tmp_path / "report.html", score_long_utterance())
    ((_, _, _, *systems),) = read_page_rows(tmp_path / "report.html")
    for blocks in zip(*systems, strict=True):
        texts = [" ".join(run if isinstance(run, str) else run[0] for run in runs).split() for runs in blocks]
        assert len({" ".join(text).replace("two", "twenty") for text in texts}) == 1
    assert len(systems[0]) > 10


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_browser_shows_system_rates_and_the_blocks_of_a_long_utterance(tmp_path):
    scores = score_long_utterance()
    path = tmp_path / "report.html"
    page.write_page(path, scores)
    script = """const getTexts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
    document.body.replaceChildren(JSON.stringify(["#list td", ".block h3", ".line small"].map(getTexts)));"""
    path.write_text(path.read_text("utf-8").replace("</body>", f"<script>{script}</script>"), "utf-8")
    cells, headings, labels = run_in_browser(path)
    assert cells[2:5] == [f"{score.rate:.1%}" for score in scores.values()]
    assert headings[1].startswith("Words 51 to 100")
    assert labels[:3] == ["digits", "words", "short"]


def run_in_browser(path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={path.parent}/user",
        path.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
