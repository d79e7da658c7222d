// The run and the baseline that the reader has chosen, by their places in the page's data.
import { choose, chosen, follow, gone } from "./address.js";

export const data = JSON.parse(document.getElementById("data").textContent);
export const choice = { run: 0, baseline: null };

const views = [];
const runMenu = document.getElementById("run");
const baselineMenu = document.getElementById("baseline");

const isTested = (baseline, run) => `${baseline},${run}` in data.answers;

// Calls `show` now and whenever the choice changes.
export function onChoice(show) {
  views.push(show);
  show();
}

function readAddress() {
  const place = (name) => data.runs.findIndex((run) => run.name === name);
  const [firstBaseline, firstRun] = data.opening;
  const run = place(chosen("run"));
  for (const name of [chosen("run"), chosen("baseline")]) if (name && place(name) < 0) gone(`“${name}”`);
  choice.run = run < 0 ? firstRun : run;
  const wanted = chosen("baseline") === "" ? [] : [place(chosen("baseline")), firstBaseline, firstRun];
  choice.baseline = wanted.find((baseline) => isTested(baseline, choice.run)) ?? null;

  if (runMenu) {
    runMenu.value = choice.run;
    baselineMenu.value = choice.baseline ?? "";
    for (const option of baselineMenu.options) {
      option.disabled = option.value !== "" && !isTested(option.value, choice.run);
    }
    document.getElementById("swap").disabled = choice.baseline === null;
  }
  for (const show of views) show();
}

export function select(baseline, run) {
  choose({ run: data.runs[run].name, baseline: data.runs[baseline]?.name ?? "" });
  readAddress();
}

follow(["run", "baseline"], readAddress);

if (runMenu) {
  runMenu.closest(".chooser").hidden = false;
  // Choosing the baseline as the run swaps the two.
  runMenu.onchange = () =>
    select(Number(runMenu.value) === choice.baseline ? choice.run : choice.baseline, runMenu.value);
  baselineMenu.onchange = () => select(baselineMenu.value, choice.run);
  document.getElementById("swap").onclick = () => select(choice.run, choice.baseline);
}

// These links lead to the comparison, and choose its runs on the way.
for (const link of document.querySelectorAll("a[data-pair]")) {
  link.addEventListener("click", () => select(...link.dataset.pair.split(",")));
}
