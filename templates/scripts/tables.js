// Sorts, filters and folds every table.sortable. The page reads the same without this.
//
// A table with an id keeps its order and filter in the address. data-rows folds it after so many rows,
// data-filter-from gives it a filter from so many, and data-noun names them. A heading with data-first="descending"
// sorts that way first. A cell's data-sort stands for its text, and a heading's data-key for its name in the address.
import { choose, chosen, follow, gone } from "./address.js";
import { amount, element } from "./dom.js";

const FILTER_FROM = 9;
// On paper, a table that the reader has not unfolded stops after so many rows.
const PRINTED = 50;
const collator = new Intl.Collator(undefined, { numeric: true });
const controllers = new Map();
let printing = false;

function sortKey(cell) {
  const text = cell.dataset.sort ?? cell.textContent.trim();
  if (cell.dataset.sort === undefined && cell.matches("th, .text, .wrap")) return text;
  const value = parseFloat(text.replace("−", "-").replace(/[,<▲▼]/g, ""));
  return Number.isNaN(value) ? null : value;
}

function sorted(rows, column, sign) {
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  return rows
    .map((row) => [sortKey(row.cells[column]), row])
    .sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b)))
    .map(([, row]) => row);
}

// A row whose own name is the very text comes first, since "7" is also in 17 and 700.
function matching(rows, text) {
  const holds = (row) =>
    [...row.querySelectorAll("th, .text, .wrap")].some((cell) => cell.textContent.toLowerCase().includes(text));
  const exact = (row) => (row.querySelector("th .name") ?? row.cells[0]).textContent.trim().toLowerCase() === text;
  return rows.filter(holds).sort((a, b) => exact(b) - exact(a));
}

class Table {
  constructor(table) {
    this.table = table;
    this.rows = [...table.tBodies[0].rows];
    this.headings = [...table.tHead.rows[0].cells];
    this.noun = table.dataset.noun ?? "rows";
    this.filter = element("input", { type: "search", placeholder: "Filter", "aria-label": `Filter ${this.noun}` });
    this.count = element("span", { class: "note", role: "status" });
    this.fold = element("button", { type: "button" });
    this.tools = element("div", { class: "table-tools" }, this.filter, this.count, this.fold);
    table.parentNode.before(this.tools);

    this.filter.oninput = () => this.change();
    this.fold.onclick = () => {
      this.unfolded = !this.unfolded;
      this.show();
    };
    this.headings.forEach((heading, column) => {
      if (heading.matches(".unsorted")) return;
      const button = element("button", { type: "button" }, ...heading.childNodes);
      heading.append(button);
      button.onclick = () => {
        const first = heading.dataset.first === "descending" ? -1 : 1;
        this.order = Math.abs(this.order) === column + 1 ? -this.order : first * (column + 1);
        this.change();
      };
    });
    this.keys = this.headings.map((heading) => heading.dataset.key ?? heading.textContent.trim());
    follow([`${table.id}.sort`, `${table.id}.filter`], () => {
      const [, descends, key] = (chosen(`${table.id}.sort`) ?? "").match(/^(-?)(.*)/s);
      // The column from 1, negative where it descends, or 0 for the page's own order.
      this.order = key ? (this.keys.indexOf(key) + 1) * (descends ? -1 : 1) : 0;
      if (key && !this.order) gone(`the column “${key}”`);
      this.filter.value = chosen(`${table.id}.filter`) ?? "";
      this.show();
    });
  }

  change() {
    const { id } = this.table;
    const sort = this.order ? (this.order < 0 ? "-" : "") + this.keys[Math.abs(this.order) - 1] : null;
    if (id) choose({ [`${id}.sort`]: sort, [`${id}.filter`]: this.filter.value || null });
    this.show();
  }

  show() {
    const column = Math.abs(this.order) - 1;
    const text = this.filter.value.trim().toLowerCase();
    const ordered = this.order ? sorted(this.rows, column, Math.sign(this.order)) : this.rows;
    const found = text ? matching(ordered, text) : ordered;
    const limit = Number(this.table.dataset.rows ?? Infinity);
    const shown = this.unfolded ? found : found.slice(0, printing ? Math.max(limit, PRINTED) : limit);
    this.table.tBodies[0].replaceChildren(...shown);

    this.headings.forEach((heading, index) => {
      heading.ariaSort = index !== column ? null : this.order > 0 ? "ascending" : "descending";
    });
    this.tools.hidden =
      this.rows.length < (this.table.dataset.filterFrom ?? FILTER_FROM) && found.length <= limit && !text;
    this.count.textContent = this.describe(found.length, shown.length, text);
    this.fold.hidden = found.length <= limit;
    this.fold.textContent = this.unfolded ? `Show the first ${limit}` : `Show all ${amount(found.length)}`;
  }

  describe(found, shown, text) {
    const all = `${amount(this.rows.length)} ${this.noun}`;
    if (!text) return shown < found ? `The first ${shown} of ${all}` : all;
    if (!found) return `No match for “${this.filter.value.trim()}” in ${all}`;
    return `${amount(found)} of ${all} ${found === 1 ? "matches" : "match"} “${this.filter.value.trim()}”${shown < found ? `; the first ${shown} are shown` : ""}`;
  }
}

// Gives a table other rows, under the order and filter that it has.
export function setRows(table, rows) {
  const controller = controllers.get(table);
  controller.rows = rows;
  controller.show();
}

for (const table of document.querySelectorAll("table.sortable")) controllers.set(table, new Table(table));

for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    printing = event === "beforeprint";
    for (const controller of controllers.values()) controller.show();
  });
}

// A table that scrolls sideways must be reachable by keyboard, and one that fits shouldn't cost a Tab.
const overflow = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    const box = target.closest(".scroll");
    if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
    else box.removeAttribute("tabindex");
  }
});
for (const watched of document.querySelectorAll(".scroll, .scroll > table")) overflow.observe(watched);
