// The examples behind a class, confusion or slice. report_examples.html writes the same cards for the opening pair.
//
// A topic is "" for a whole run, or letters with places: t3 (true class), p5 (predicted), t3p5, s2 (slice), d0 (found).
import { choose, chosen, follow } from "./address.js";
import { choice, data, onChoice } from "./choice.js";
import { amount, element } from "./dom.js";

const sample = data.examples;
const dialog = document.getElementById("example-dialog");

// Makes `content` a button that opens a topic's examples, if the page has examples.
export function opener(topic, content) {
  const attributes = { type: "button", class: "opener", "data-topic": topic, "aria-haspopup": "dialog" };
  return sample ? element("button", attributes, content) : content;
}

function marked(place) {
  if (place === null) return [element("span", { class: "quiet" }, "(unanswered)")];
  const text = sample.texts[place];
  if (typeof text === "string") return [text];
  return text.map(([words, label, mistake]) => {
    if (label === undefined) return element("span", {}, words);
    const note = [label, mistake].filter(Boolean).join(" · ");
    return element("mark", { class: mistake ? "mistake" : null }, words, note && element("small", {}, ` ${note}`));
  });
}

function answerLine(name, text, remark) {
  const answer = [element("dt", {}, name), element("dd", {}, ...marked(text))];
  return element("div", {}, ...answer, remark && element("dd", { class: "remark" }, remark));
}

// `answers` holds each run's name and its card, the baseline's first. The truth is marked as in the `worse` card.
function exampleCard(answers, worse) {
  const [id, truth, , , ...columns] = worse;
  const values = [];
  for (let index = 0; index < columns.length; index += 2) {
    const [name, value] = [sample.texts[columns[index]], sample.texts[columns[index + 1]]];
    values.push(element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  }
  const lines = answers.map(([name, [, , prediction, remark]]) => answerLine(name, prediction, sample.texts[remark]));
  return element(
    "li",
    { class: "example" },
    element(
      "dl",
      { class: "columns" },
      element("div", {}, element("dt", {}, sample.unit), element("dd", {}, id)),
      ...values,
    ),
    element("dl", { class: `answers ${sample.setAs}` }, answerLine("truth", truth), ...lines),
  );
}

function whereFlags(topic) {
  const label = (place) => (place ? (sample.quoted[place] ?? data.classes[place]) : "");
  const [, truth, predicted] = topic.match(/^(?:t(\d+))?(?:p(\d*))?$/) ?? [];
  const flags = [
    truth && `--where truth=${label(truth)}`,
    predicted !== undefined && `--where prediction=${label(predicted)}`,
  ];
  return sample.where[topic] ?? flags.filter(Boolean).join(" ");
}

// What `run` gets wrong, or with `other` where it does worse than that. `better` is the same seen from `other`.
function exampleList(title, topic, run, other = null, better = false) {
  const found = sample.lists[`${other ?? ""},${run},${topic}`];
  if (!found) return null;
  const [total, ...examples] = found;
  const places = other === null ? [run] : better ? [run, other] : [other, run];
  const cards = [];
  while (examples.length) {
    const answers = examples.splice(0, places.length);
    const worse = sample.cards[answers.at(-1)];
    if (better) answers.reverse();
    cards.push(
      exampleCard(
        places.map((place, index) => [data.runs[place].name, sample.cards[answers[index]]]),
        worse,
      ),
    );
  }
  const [shownRun, baseline] = places.map((place) => `@${data.runs[place].id}`).reverse();
  const only = baseline ? `--baseline ${baseline} --only ${better ? "improved" : "worsened"}` : "--only wrong";
  const command = ["evalstore examples", shownRun, only, whereFlags(topic), sample.flags].filter(Boolean).join(" ");
  const count = !cards.length
    ? `${amount(total)}, none of them on this page`
    : cards.length < total
      ? `${cards.length} of ${amount(total)}`
      : amount(total);
  return element(
    "details",
    { open: "" },
    element("summary", {}, title, element("span", { class: "quiet" }, ` ${count}`)),
    element("ul", { class: "examples" }, ...cards),
    element("p", { class: "note" }, "To list them: ", element("code", {}, command)),
  );
}

function changeLists(topic, run, baseline) {
  if (baseline === null) return [];
  const [name, other] = [data.runs[run].name, data.runs[baseline].name];
  return [
    exampleList(`Worse in ${name} than in ${other}`, topic, run, baseline),
    exampleList(`Better in ${name} than in ${other}`, topic, baseline, run, true),
  ];
}

// A topic's heading and its lists.
function topicView(topic) {
  const { run, baseline } = choice;
  const name = data.runs[run].name;
  const wrong = (place, more = "") => exampleList(`Wrong in ${data.runs[place].name}${more}`, topic, place);
  const [, kind, place, second] = topic.match(/^([tsd])(\d+)(?:p(\d*))?$/) ?? [];
  if (kind === "d" && sample.found[place]) {
    const [title, before, after] = sample.found[place];
    return [title, before === null ? [wrong(after)] : changeLists(topic, after, before)];
  }
  if (kind === "t" && second !== undefined) {
    const title = `${data.classes[place]} taken for ${second ? data.classes[second] : "nothing (unanswered)"}`;
    // A sentence can hold both classes without taking one for the other, so the total may pass the confusion's count.
    const more = sample.oneClassEach ? "" : `, with ${data.classes[place]} true and ${data.classes[second]} predicted`;
    return [title, [wrong(run, more), baseline !== null && wrong(baseline, more)]];
  }
  if (kind === "t") {
    const titles = sample.oneClassEach
      ? [`Missed by ${name}`, `Wrongly predicted by ${name}`]
      : [`Wrong in ${name}, with it in the truth`, `Wrong in ${name}, with it predicted`];
    const [missed, extra] = [exampleList(titles[0], topic, run), exampleList(titles[1], `p${place}`, run)];
    return [`Class ${data.classes[place]}`, [...changeLists(topic, run, baseline), missed, extra]];
  }
  return [kind ? `Slice ${data.slices[place]}` : "Examples", [...changeLists(topic, run, baseline), wrong(run)]];
}

function showLists(box, lists) {
  const shown = lists.filter(Boolean);
  box.replaceChildren(...(shown.length ? shown : [element("p", {}, "There are no mistakes or changes to show here.")]));
}

function showDialog() {
  const topic = chosen("examples");
  if (!topic) return dialog.close();
  const [title, lists] = topicView(topic);
  dialog.querySelector("h2").textContent = title;
  showLists(dialog.querySelector(".lists"), lists);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

if (sample) {
  for (const hint of document.querySelectorAll(".scripted")) hint.hidden = false;
  for (const holder of document.querySelectorAll("[data-opens]")) {
    holder.append(opener(holder.dataset.opens, holder.firstChild));
  }
  addEventListener("click", (event) => {
    if (event.target === dialog) dialog.close();
    const button = event.target.closest?.("[data-topic]");
    if (!button) return;
    choose({ examples: button.dataset.topic });
    showDialog();
  });
  dialog.onclose = () => dialog.open || choose({ examples: null });
  onChoice(() => {
    const lists = topicView("")[1].filter(Boolean);
    for (const list of lists.slice(1)) list.open = false;
    showLists(document.querySelector("#examples .lists"), lists);
  });
  follow(showDialog);
}
