// Marks spans in a sentence: choose words by pointer or by arrow keys, and then a class.
import { element } from "./dom.js";

function addEditor(box) {
  const field = box.closest("form").elements.text;
  const words = [...box.querySelectorAll(".word")];
  const [starts, ends] = ["start", "end"].map((key) => words.map((word) => Number(word.dataset[key])));
  let spans = JSON.parse(field.value);
  let [anchor, cursor] = [0, 0];
  const range = () => [Math.min(anchor, cursor), Math.max(anchor, cursor)];

  function show() {
    const [first, last] = range();
    words.forEach((word, index) => {
      const own = spans.filter(([start, end]) => start < ends[index] && starts[index] < end);
      const labels = own.filter(([, end]) => index + 1 === words.length || end <= starts[index + 1]);
      word.querySelector("small")?.remove();
      if (labels.length) word.append(element("small", {}, ` ${labels.map((span) => span[2]).join(", ")}`));
      word.classList.toggle("marked", own.length > 0);
      word.classList.toggle("goes-on", own.length > labels.length);
      word.ariaPressed = String(first <= index && index <= last);
      word.tabIndex = index === cursor ? 0 : -1;
    });
    field.value = JSON.stringify(spans);
  }

  function move(index, extend) {
    cursor = Math.min(Math.max(index, 0), words.length - 1);
    if (!extend) anchor = cursor;
    words[cursor].focus();
    show();
  }

  // Without a label, the spans that touch the chosen words are removed.
  function mark(label) {
    const [from, to] = [starts[range()[0]], ends[range()[1]]];
    spans = spans.filter(([start, end]) => end <= from || to <= start);
    if (label) spans.push([from, to, label]);
    move(range()[1], false);
  }

  words.forEach((word, index) => {
    word.onpointerdown = (event) => {
      // A finger has no Shift key, so a second tap beside the choice extends it.
      const isBeside = event.pointerType === "touch" && box.matches(":focus-within") && index === range()[1] + 1;
      move(index, event.shiftKey || isBeside);
    };
    word.onpointerenter = (event) => event.buttons && event.pointerType === "mouse" && move(index, true);
  });
  addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey || event.target.matches("input, textarea")) return;
    event.preventDefault();
    move(cursor + step, event.shiftKey);
  });
  for (const button of document.querySelectorAll("[data-marks]")) {
    button.onclick = () => mark(decodeURIComponent(button.dataset.marks));
  }
  show();
}

for (const box of document.querySelectorAll(".sentence")) addEditor(box);
