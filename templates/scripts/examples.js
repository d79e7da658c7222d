// Lists of examples. report_examples.html writes the same cards for the pair that the page opens on.
//
// A topic is "" for a whole run, or letters with places: t3 (true class), p5 (predicted), t3p5, s2 (slice), d0 (found),
// m1 (kind of mistake) and m1t3.
import { data } from "./choice.js";
import { amount, element } from "./dom.js";

export const sample = data.examples;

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

function topicFlags(topic, isChange) {
  const label = (place) => (place ? (sample.quoted[place] ?? data.classes[place]) : "");
  const [, kind, truth, predicted] = topic.match(/^(?:m(\d+))?(?:t(\d+))?(?:p(\d*))?$/) ?? [];
  if (kind) return `--mistake '${sample.kinds[kind]}'${truth ? ` --label ${label(truth)}` : ""}`;
  // An example with several classes may be right in this one, and wrong in another.
  if (!sample.oneClassEach && !truth !== !predicted) {
    const mistake = isChange ? "" : ` --mistake false-${truth ? "negative" : "positive"}`;
    return `--label ${label(truth ?? predicted)}${mistake}`;
  }
  const flags = [
    truth && `--where truth=${label(truth)}`,
    predicted !== undefined && `--where prediction=${label(predicted)}`,
  ];
  return sample.where[topic] ?? flags.filter(Boolean).join(" ");
}

// What `run` gets wrong, or with `other` where it does worse than that. `better` is the same seen from `other`.
export function exampleList(title, topic, run, other = null, better = false) {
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
  const command = ["evalstore examples", shownRun, only, topicFlags(topic, other !== null), sample.flags]
    .filter(Boolean)
    .join(" ");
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
