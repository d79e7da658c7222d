// Reads a run off a history's chart, and links to its page: the run nearest the pointer, or a step from the last.
import { element } from "./dom.js";

function addReadout(box) {
  const plot = box.querySelector("svg");
  const nights = JSON.parse(box.dataset.nights);
  const cursor = document.createElementNS(plot.namespaceURI, "line");
  const output = element("output", { class: "quiet" }, "Tap the chart to choose a run.");
  let current = nights.length;

  function show(index) {
    current = Math.min(Math.max(index, 0), nights.length - 1);
    const [x, words, href] = nights[current];
    const place = { class: "cursor", x1: `${x}%`, x2: `${x}%`, y2: "100%" };
    for (const [name, value] of Object.entries(place)) cursor.setAttribute(name, value);
    plot.append(cursor);
    output.className = "";
    output.replaceChildren(href ? element("a", { href }, words) : words);
  }

  // On a phone, a year's runs are under a pixel apart.
  const step = (text, label, by) => {
    const button = element("button", { type: "button", "aria-label": label }, text);
    button.onclick = () => show(current + by);
    return button;
  };
  box.after(element("div", { class: "nights" }, step("←", "Earlier run", -1), step("→", "Later run", 1), output));
  box.onclick = (event) => {
    const { left, width } = plot.querySelector("line.grid").getBoundingClientRect();
    const distances = nights.map(([x]) => Math.abs(left + (x * width) / 100 - event.clientX));
    show(distances.indexOf(Math.min(...distances)));
  };
}

for (const box of document.querySelectorAll("[data-nights]")) addReadout(box);
