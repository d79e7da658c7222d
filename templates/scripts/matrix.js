// A confusion matrix is one Tab stop, and the arrow keys move within it.
import "./topics.js";

const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

for (const table of document.querySelectorAll("table.matrix")) {
  table.querySelectorAll(".opener").forEach((button, index) => {
    button.tabIndex = index ? -1 : 0;
  });
  table.onkeydown = (event) => {
    if (!STEPS[event.key]) return;
    event.preventDefault();
    const [down, right] = STEPS[event.key];
    const start = event.target.closest("td");
    const cellAt = (steps) =>
      table.rows[start.parentNode.rowIndex + steps * down]?.cells[start.cellIndex + steps * right];
    let next = null;
    for (let steps = 1; !next && cellAt(steps); steps++) next = cellAt(steps).querySelector(".opener");
    // In a sparse matrix a row or column may end early, so go on in reading order.
    const buttons = [...table.querySelectorAll(".opener")];
    next ??= buttons[buttons.indexOf(event.target) + down + right];
    if (!next) return;
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  };
}
