// Shows the chosen run and baseline: their gap, classes, confusions and slices. Every figure comes ready as text.
// report_rows.html writes the same rows for the pair that the page opens on.
import { choice, data, onChoice } from "./choice.js";
import { element } from "./dom.js";
import { examplesAt, isMatched, linked, links } from "./links.js";
import { setRows } from "./tables.js";
import { opener } from "./topics.js";

const VERDICTS = { 1: ["better", "▲ better"], 0: ["quiet", "inconclusive"], "-1": ["worse", "▼ worse"] };
// What lists a class's true positives, false positives and false negatives.
const COUNTS = [{ only: "right" }, { mistake: "false-positive" }, { mistake: "false-negative" }];
const UNTESTED = ["–", "–", "–", "–", "–", "–", null];

const negated = (text) => text.replace(/^[+−]/, (sign) => (sign === "+" ? "−" : "+"));

function mirrored([before, after, change, low, high, p, verdict]) {
  return [after, before, negated(change), negated(high), negated(low), p, -verdict];
}

// A pair is carried one way round.
function chosenPair() {
  if (choice.baseline === null) return null;
  const other = data.pairs[`${choice.run},${choice.baseline}`];
  if (!other) return data.pairs[`${choice.baseline},${choice.run}`];
  return {
    gap: mirrored(other.gap),
    changed: [other.changed[1], other.changed[0]],
    classes: other.classes.map(([place, ...test]) => [place, ...mirrored(test)]),
    slices: other.slices.map(([place, size, ...test]) => [place, size, ...mirrored(test)]),
    confusions: other.confusions.map(([a, b, before, after, change]) => [a, b, after, before, negated(change)]),
  };
}

const cell = (text, kind) => element("td", { class: kind }, text);
const range = (low, high) => (low === "–" ? low : `${low} to ${high}`);
const verdictOf = (verdict) => VERDICTS[verdict] ?? ["quiet", "–"];

function nameCell(text, topic) {
  return element("th", { scope: "row" }, opener(topic, element("span", { class: "name" }, text)));
}

function testCells([before, after, change, low, high, p, verdict]) {
  const [kind, word] = verdictOf(verdict);
  return [
    cell(before, "versus split wide"),
    cell(after),
    cell(change, `versus ${verdict ? kind : ""}`),
    cell(range(low, high), "versus quiet wide"),
    cell(p, "versus wide"),
    cell(word, `versus text ${kind}`),
  ];
}

const untested = (value) => UNTESTED.with(1, value);

function classRows(run, pair) {
  const own = new Map(run.classes.map(([place, ...values]) => [place, values]));
  const tests = new Map(pair?.classes.map(([place, ...test]) => [place, test]));
  return [...new Set([...tests.keys(), ...own.keys()])]
    .filter((place) => own.has(place))
    .map((place) => {
      const [support, value, ...rest] = own.get(place);
      const test = testCells(tests.get(place) ?? untested(value));
      const topic = `t${place}`;
      const counts = rest.splice(-3).map((text, index) => cell(linked(topic, text, COUNTS[index])));
      const others = rest.map((text, index) => cell(text, index ? null : "split"));
      const size = cell(linked(topic, support), "wide");
      return element("tr", {}, nameCell(data.classes[place], topic), size, ...test, ...others, ...counts);
    });
}

function sliceRows(run, pair) {
  const tested = new Set(pair?.slices.map(([place]) => place));
  const own = run.slices
    .filter(([place]) => !tested.has(place))
    .map(([place, size, value]) => [place, size, ...untested(value)]);
  return [...(pair?.slices ?? []), ...own].map(([place, size, ...test]) =>
    element("tr", {}, nameCell(data.slices[place], `s${place}`), cell(size, "wide"), ...testCells(test)),
  );
}

function confusionRows(confusions) {
  return confusions.map(([truth, predicted, ...counts]) => {
    const name = `${data.classes[truth]} → ${data.classes[predicted] ?? "(unanswered)"}`;
    const topic = `t${truth}p${predicted ?? ""}`;
    const runs = counts.length > 1 ? [choice.baseline, choice.run] : [choice.run];
    const cells = counts.map((text, index) =>
      index in runs
        ? cell(linked(topic, text, { run: runs[index] }))
        : cell(text, { "+": "worse", "−": "better" }[text[0]]),
    );
    return element("tr", {}, nameCell(name, topic), ...cells);
  });
}

function fill(slots) {
  for (const slot of document.querySelectorAll("[data-slot]")) {
    const parts = (slots[slot.dataset.slot] ?? "").split(/(?<=[_/.])(?=\D)/);
    slot.replaceChildren(...parts.flatMap((part) => [element("wbr"), part]).slice(1));
  }
}

onChoice(() => {
  const run = data.runs[choice.run];
  const pair = chosenPair();
  const key = `${choice.baseline},${choice.run}`;
  const [answer, ...details] = data.answers[key] ?? [];
  const [, , change, low, high, p] = pair?.gap ?? UNTESTED;
  const [fixed, broken] = pair?.changed ?? [];
  const names = { run: run.name, baseline: data.runs[choice.baseline]?.name };
  fill({
    ...names,
    runHeading: data.shortNames ? names.run : "Run",
    baselineHeading: data.shortNames ? names.baseline : "Baseline",
    answer,
    details: details.join(" "),
    change,
    range: range(low, high),
    p,
    fixed,
    broken,
  });
  document.getElementById("chosen").classList.toggle("alone", !pair);

  for (const count of links ? document.querySelectorAll("[data-counts]") : []) {
    const slot = count.querySelector("[data-slot]");
    count.replaceChildren(isMatched() ? linked("", slot, { paired: true, only: count.dataset.counts }) : slot);
  }
  document.getElementById("examples-tab")?.setAttribute("href", examplesAt("", { paired: isMatched() }));

  for (const part of document.querySelectorAll("[data-run]")) {
    part.hidden = Number(part.dataset.run) !== choice.run;
    part.open = true;
  }
  for (const link of document.querySelectorAll(".pairs a"))
    link.ariaCurrent = link.dataset.pair === key ? "true" : null;

  const tables = {
    "class-list": () => classRows(run, pair),
    "slice-list": () => sliceRows(run, pair),
    "confusion-list": () => confusionRows(run.confusions),
    "confusion-changes": () => confusionRows(pair?.confusions ?? []),
  };
  for (const [id, rows] of Object.entries(tables)) {
    const table = document.getElementById(id);
    if (table) setRows(table, rows());
  }
});
