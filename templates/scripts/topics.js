// The dialog with the examples behind a class, confusion, slice or kind of mistake. examples.js describes the topics.
import { choose, chosen, follow, gone } from "./address.js";
import { choice, data, onChoice, select } from "./choice.js";
import { element } from "./dom.js";
import { exampleList, sample } from "./examples.js";
import { isMatched, linked, links, placesOf } from "./links.js";

const dialog = document.getElementById("example-dialog");
// For each letter of a topic, its key in the address and the names that its places stand for.
const NAMED = sample && {
  m: ["mistake", sample.kinds],
  t: ["class", data.classes],
  p: ["predicted", data.classes],
  s: ["slice", data.slices],
  d: ["found", sample.found.map(([name]) => name)],
};

// Makes `content` a button that opens a topic's examples, if the page has examples, or in the app a link to them.
export function opener(topic, content) {
  if (links) return linked(topic, content, { paired: isMatched() && !topic.includes("p") });
  const attributes = { type: "button", class: "opener", "data-topic": topic, "aria-haspopup": "dialog" };
  return sample ? element("button", attributes, content) : content;
}

function addressOf(topic) {
  const places = placesOf(topic);
  return Object.fromEntries(
    Object.entries(NAMED).map(([letter, [key, names]]) => [
      key,
      letter in places ? (names[places[letter]] ?? "") : null,
    ]),
  );
}

function chosenTopic() {
  let topic = "";
  for (const [letter, [key, names]] of Object.entries(NAMED)) {
    const name = chosen(key);
    if (name && !names.includes(name)) return gone(`“${name}”`);
    if (name !== null) topic += letter + (name ? names.indexOf(name) : "");
  }
  return topic;
}

function changeLists(topic, run, baseline) {
  if (baseline === null) return [];
  const [name, other] = [data.runs[run].name, data.runs[baseline].name];
  return [
    exampleList(`Worse in ${name} than in ${other}`, topic, run, baseline),
    exampleList(`Better in ${name} than in ${other}`, topic, baseline, run, true),
  ];
}

// What a class is taken for, and what is taken for it.
function ownConfusions(place) {
  const lines = ["Taken for", "Predicted in place of"].map((title, side) => {
    const own = data.runs[choice.run].confusions.filter((row) => row[side] === place).slice(0, 8);
    const words = own.map((row) => `${data.classes[row[1 - side]] ?? "nothing"} (${row[2]})`).join(", ");
    return words && element("p", {}, element("b", {}, `${title} `), words);
  });
  return lines.some(Boolean) && element("div", { class: "own-confusions" }, ...lines);
}

// A topic's heading and its lists.
function topicView(topic) {
  const { run, baseline } = choice;
  const name = data.runs[run].name;
  const wrong = (place, more = "") => exampleList(`Wrong in ${data.runs[place].name}${more}`, topic, place);
  const { m, t, p, s, d } = placesOf(topic);
  if (d) {
    const [title, before, after] = sample.found[d];
    return [title, before === null ? [wrong(after)] : changeLists(topic, after, before)];
  }
  if (m) return [`Spans: ${sample.kinds[m]}${t ? `, ${data.classes[t]}` : ""}`, [wrong(run)]];
  if (t && p !== undefined) {
    const title = `${data.classes[t]} taken for ${p ? data.classes[p] : "nothing (unanswered)"}`;
    // A sentence can hold both classes without taking one for the other, so the total may pass the confusion's count.
    const more = sample.oneClassEach ? "" : `, with ${data.classes[t]} true and ${data.classes[p]} predicted`;
    return [title, [wrong(run, more), baseline !== null && wrong(baseline, more)]];
  }
  if (t) {
    const own = [
      exampleList(`Missed by ${name}`, topic, run),
      exampleList(`Wrongly predicted by ${name}`, `p${t}`, run),
    ];
    return [`Class ${data.classes[t]}`, [ownConfusions(Number(t)), ...changeLists(topic, run, baseline), ...own]];
  }
  return [s ? `Slice ${data.slices[s]}` : "Examples", [...changeLists(topic, run, baseline), wrong(run)]];
}

function showLists(box, lists) {
  const shown = lists.filter(Boolean);
  box.replaceChildren(...(shown.length ? shown : [element("p", {}, "This page has no examples of that.")]));
}

function showDialog() {
  const topic = chosenTopic();
  if (!topic) return dialog.close();
  const [title, lists] = topicView(topic);
  dialog.querySelector("h2").textContent = title;
  showLists(dialog.querySelector(".lists"), lists);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

// The dialog is a step in the browser's history, so that Back closes it.
function openTopic(topic) {
  choose(addressOf(""));
  choose(addressOf(topic), { step: true });
  showDialog();
}

if (sample || links) {
  for (const hint of document.querySelectorAll(".scripted")) hint.hidden = false;
  for (const holder of document.querySelectorAll("[data-opens]")) {
    const run = holder.dataset.of ?? holder.closest("[data-run]")?.dataset.run;
    const [topic, content] = [holder.dataset.opens, holder.firstChild];
    holder.append(links ? linked(topic, content, { run }) : opener(topic, content));
  }
}

if (sample) {
  addEventListener("click", (event) => {
    if (event.target === dialog) dialog.close();
    const button = event.target.closest?.("[data-topic]");
    if (!button) return;
    const of = Number(button.parentNode.dataset.of ?? choice.run);
    if (of !== choice.run) select(of === choice.baseline ? choice.run : choice.baseline, of);
    openTopic(button.dataset.topic);
  });
  dialog.onclose = () => {
    if (dialog.open || !chosenTopic()) return;
    if (history.state === "step") history.back();
    else choose(addressOf(""));
  };
  onChoice(() => {
    const lists = topicView("")[1].filter(Boolean);
    for (const list of lists.slice(1)) list.open = false;
    showLists(document.querySelector("#examples .lists"), lists);
  });
  follow(Object.keys(addressOf("")), showDialog);
  if (dialog.open && history.state !== "step") openTopic(chosenTopic());
}
