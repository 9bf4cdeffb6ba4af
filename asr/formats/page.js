"use strict";
const PAGE_SIZE = 50;
const $ = (selector) => document.querySelector(selector);
const player = $("audio");
const sortButtons = [...document.querySelectorAll("[data-sort]")];
const labels = JSON.parse($("#labels").textContent);
const wordCounts = JSON.parse($("#word-counts").textContent);
const collator = new Intl.Collator(undefined, { numeric: true });
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A system's alignment is a list of blocks, and a block is a list of runs.
// A run is a string of correct words, or one error as [reference, hypothesis].
const REFERENCE = 0, HYPOTHESIS = 1;
const joinWords = (runs, side) => runs.map((run) => (Array.isArray(run) ? run[side] : run)).filter(Boolean).join(" ");
const countWords = (runs) => joinWords(runs, REFERENCE).split(" ").filter(Boolean).length;
const countErrors = (runs) => runs.filter(Array.isArray).length;

// The keys of a row include the `data-sort` values of the column headers.
const rows = JSON.parse($("#rows").textContent).map(([id, speaker, audioUrl, ...systems], index) => {
  const alignments = systems.map((blocks) => blocks.flat());
  const errorCounts = alignments.map(countErrors);
  const row = { id, speaker: speaker ?? "", audioUrl, systems, alignments, words: wordCounts[index] };
  errorCounts.forEach((errorCount, system) => (row[`rate${system}`] = errorCount / Math.max(row.words, 1)));
  return Object.assign(row, { errors: errorCounts[0], change: errorCounts[1] - errorCounts[0], isLong: systems[0].length > 1 });
});
const hasAudio = rows.some((row) => row.audioUrl);
let matchesQuery = () => true;
let filteredRows = rows;
let pageStart = 0;

// Strings become text nodes, so nothing in a transcript is ever parsed as markup.
function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), className ? { className } : {});
  for (const child of children.flat()) element.append(child);
  return element;
}

function renderRun(run) {
  if (!Array.isArray(run)) return run + " ";
  const [reference, hypothesis] = run;
  const errorType = !reference ? "insertion" : !hypothesis ? "deletion" : "substitution";
  const parts = [
    reference && createElement("del", "", reference),
    reference && hypothesis && " → ",
    hypothesis && createElement("ins", "", hypothesis),
  ];
  return createElement("span", "", createElement("span", `error ${errorType}`, parts), " ");
}

function renderAlignments(alignments) {
  return alignments.map((runs, system) => {
    const words = Object.assign(createElement("div", "", runs.map(renderRun)), { dir: "auto" });
    return createElement("div", "line", labels.length > 1 ? createElement("small", "", labels[system]) : [], words);
  });
}

function createPlayButton(row) {
  const button = Object.assign(createElement("button", "", "▶"), { ariaLabel: `Play ${row.id}` });
  button.onclick = () => {
    Object.assign(player, { src: row.audioUrl, hidden: false });
    player.play().catch((error) => {
      if (error.name === "NotSupportedError") button.replaceWith(createElement("small", "", "cannot play"));
    });
  };
  return button;
}

function renderBlock({ alignments, firstWord, lastWord }) {
  const errorCounts = alignments.map(countErrors);
  const errors = labels.length > 1 ? `errors ${errorCounts.join(" / ")}` : formatCount(errorCounts[0], "error");
  const range = `Words ${firstWord.toLocaleString("en")} to ${lastWord.toLocaleString("en")} `;
  const heading = createElement("h3", "", range, createElement("small", "", errors));
  return createElement("div", "block", heading, renderAlignments(alignments));
}

// Shows a long utterance below the table: the blocks that match the query, or all blocks if none does.
function showLongUtterance(row) {
  $("#reader").hidden = !row;
  if (!row) return;
  let wordCount = 0;
  const blocks = row.systems[0].map((runs, index) => {
    const firstWord = wordCount + 1;
    wordCount += countWords(runs);
    return { alignments: row.systems.map((system) => system[index]), id: "", speaker: "", firstWord, lastWord: wordCount };
  });
  const matchingBlocks = blocks.filter(matchesQuery);
  const visibleBlocks = matchingBlocks.length ? matchingBlocks : blocks;
  const prefix = visibleBlocks.length < blocks.length ? `${visibleBlocks.length} of ` : "";
  $("#reader h2").replaceChildren(row.id, createElement("small", "", `: ${prefix}${blocks.length} stretches`));
  $("#reader > div").replaceChildren(...visibleBlocks.map(renderBlock));
}

function createReadButton(row) {
  const button = createElement("button", "", `Read ${formatCount(row.words, "word")}`);
  button.onclick = () => {
    showLongUtterance(row);
    $("#reader").scrollIntoView();
  };
  return button;
}

function renderRow(row) {
  const rates = labels.map((_, system) => row[`rate${system}`]);
  const bestRate = Math.min(...rates) < Math.max(...rates) ? Math.min(...rates) : null;
  const cells = sortButtons.map(({ dataset: { sort }, parentElement }) => {
    if (!sort.startsWith("rate")) return createElement("td", parentElement.className, row[sort].toLocaleString("en"));
    return createElement("td", row[sort] === bestRate ? "best" : "", `${(100 * row[sort]).toFixed(row.isLong ? 1 : 0)}%`);
  });
  const playCell = hasAudio ? createElement("td", "play", row.audioUrl ? createPlayButton(row) : "") : [];
  const wordsCell = createElement("td", "text words", row.isLong ? createReadButton(row) : renderAlignments(row.alignments));
  return createElement("tr", "", playCell, cells, wordsCell);
}

function showPage(start) {
  pageStart = start;
  const pageRows = filteredRows.slice(start, start + PAGE_SIZE);
  const end = start + pageRows.length;
  $("#list tbody").replaceChildren(...pageRows.map(renderRow));
  $("#page-range").textContent = end ? `${start + 1} to ${end} of ${filteredRows.length.toLocaleString("en")}` : "Nothing found";
  $("#previous").disabled = start === 0;
  $("#next").disabled = end >= filteredRows.length;
  showLongUtterance(pageRows.find((row) => row.isLong));
}

const normalizeText = (text) => text.normalize("NFC").toLowerCase();

// `query` is "speaker:NAME", an error as "reference → hypothesis", or any text. `system` restricts a search for an error.
function createFilter(query, system) {
  if (query.startsWith("speaker:")) return (row) => `, ${row.speaker}, `.includes(`, ${query.slice("speaker:".length)}, `);
  if (query.includes(" → ")) {
    const isQueriedError = (run) => Array.isArray(run) && `${run[REFERENCE] || "*"} → ${run[HYPOTHESIS] || "*"}` === query;
    return (row) => row.alignments.some((runs, index) => index === Number(system ?? index) && runs.some(isQueriedError));
  }
  const normalizedQuery = normalizeText(query);
  return (row) => (row.searchText ??= buildSearchText(row)).includes(normalizedQuery);
}

function buildSearchText(row) {
  const hypotheses = row.alignments.map((runs) => joinWords(runs, HYPOTHESIS));
  return normalizeText([row.id, row.speaker, joinWords(row.alignments[0], REFERENCE), ...hypotheses].join("\n"));
}

function applyQuery(system) {
  const query = $("#search").value.trim();
  matchesQuery = query ? createFilter(query, system) : () => true;
  filteredRows = rows.filter(matchesQuery);
  showPage(0);
}

function sortRows(button) {
  const key = button.dataset.sort;
  const header = button.parentElement;
  const isText = typeof rows[0]?.[key] === "string";
  const isAscending = header.ariaSort ? header.ariaSort === "descending" : isText;
  const sign = isAscending ? 1 : -1;
  for (const other of sortButtons) other.parentElement.ariaSort = null;
  header.ariaSort = isAscending ? "ascending" : "descending";
  rows.sort((a, b) => sign * (isText ? collator.compare(a[key], b[key]) : a[key] - b[key]));
  filteredRows = rows.filter(matchesQuery);
  showPage(0);
}

for (const button of sortButtons) button.onclick = () => sortRows(button);
for (const button of document.querySelectorAll("[data-find]")) {
  button.onclick = () => {
    $("#search").value = button.dataset.find;
    applyQuery(button.dataset.system);
    $("#search").scrollIntoView();
  };
}
$("#search").oninput = () => applyQuery();
$("#previous").onclick = () => showPage(pageStart - PAGE_SIZE);
$("#next").onclick = () => showPage(pageStart + PAGE_SIZE);
showPage(0);
