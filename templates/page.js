// Sorting and filtering. The page reads the same without them.
const order = new Intl.Collator(undefined, { numeric: true });

function sortKey(cell) {
  const text = cell.textContent.trim();
  if (cell.matches("th, .text")) return text;
  const value = parseFloat(text.replace("−", "-").replace(/[,<]/g, ""));
  return Number.isNaN(value) ? null : value;
}

for (const table of document.querySelectorAll("table.sortable")) {
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    header.append(button);
    button.onclick = () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      headers.forEach((other) => (other.ariaSort = null));
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      const keyed = [...body.rows].map((row) => [sortKey(row.cells[column]), row]);
      keyed.sort(([a], [b]) =>
        a === null || b === null ? (a === null) - (b === null) : sign * (typeof a === "string" ? order.compare(a, b) : a - b));
      body.append(...keyed.map(([, row]) => row));
    };
  });
  if (body.rows.length > 8) {
    const filter = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter", ariaLabel: "Filter rows by name" });
    table.parentNode.before(filter);
    filter.oninput = () => {
      for (const row of body.rows) row.hidden = !row.querySelector("th").textContent.toLowerCase().includes(filter.value.toLowerCase());
    };
  }
}
