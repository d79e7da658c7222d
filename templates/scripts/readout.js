// Reads values off a curve: the point nearest the pointer, or the one that the arrow keys have reached.
import { data } from "./choice.js";
import { element } from "./dom.js";

const COLUMNS = ["threshold", "precision", "recall", "fbeta", "fpr"];
const HINT = "Point at a curve, or use the arrow keys, to read its values.";

function addReadout(box) {
  const plot = box.querySelector("svg");
  const [across, up] = box.dataset.reads.split(" ").map((name) => COLUMNS.indexOf(name));
  const [low, high] = box.dataset.range.split(" ").map(Number);
  // Each run's points from left to right, as shares of the plot.
  const curves = box.dataset.runs.split(" ").map((run) =>
    data.runs[run].curve
      .map((values) => ({ run, values, x: (values[across] - low) / (high - low), y: 1 - values[up] }))
      .filter(({ x, y }) => !Number.isNaN(x + y))
      .sort((a, b) => a.x - b.x || b.values[0] - a.values[0]),
  );
  const cursor = document.createElementNS(plot.namespaceURI, "circle");
  cursor.setAttribute("class", "cursor");
  plot.append(cursor);
  const output = element("output", { class: "readout quiet" }, HINT);
  box.after(output);
  let current = null;

  function show(point) {
    if (!point) return;
    current = point;
    const [threshold, precision, recall, f, fpr] = point.values;
    output.className = "readout";
    output.textContent = `${data.runs[point.run].name} at a threshold of ${threshold}: precision ${precision}, recall ${recall}, F${data.beta} ${f}, false positive rate ${fpr}.`;
    const place = { cx: `${100 * point.x}%`, cy: `${100 * point.y}%`, r: 6 };
    for (const [name, value] of Object.entries(place)) cursor.setAttribute(name, value);
  }

  const nearest = (points, distance) => points.reduce((a, b) => (distance(b) < distance(a) ? b : a), points[0]);

  box.onpointermove = box.onpointerdown = (event) => {
    const { left, top, width, height } = plot.getBoundingClientRect();
    // Against the threshold there are three lines, so only the distance across counts.
    const upright = across === 0 ? 0 : 1;
    const distance = ({ x, y }) =>
      Math.hypot(left + x * width - event.clientX, upright * (top + y * height - event.clientY));
    show(nearest(curves.flat(), distance));
  };
  box.onkeydown = (event) => {
    const along = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10 }[event.key];
    const between = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!along && !between) return;
    event.preventDefault();
    const index = curves.findIndex((points) => points.includes(current));
    if (index < 0) show(curves[0][curves[0].length >> 1]);
    else if (along) show(curves[index][curves[index].indexOf(current) + along]);
    else show(nearest(curves.at((index + between) % curves.length), ({ x }) => Math.abs(x - current.x)));
  };
  Object.assign(box, { tabIndex: 0, role: "group", ariaLabel: `${plot.ariaLabel}. ${HINT}` });
}

for (const box of document.querySelectorAll("[data-reads]")) addReadout(box);
