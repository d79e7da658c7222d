// The bar under the list of runs says what will be done with those that are ticked.

const boxes = [...document.querySelectorAll("tbody [name=run]")];
const all = document.getElementById("pick-all");

function showPicked() {
  const count = boxes.filter((box) => box.checked).length;
  document.getElementById("picked").hidden = !count;
  document.getElementById("open-picked").textContent = count > 1 ? `Compare ${count}` : "Open";
  all.checked = count === boxes.length;
}

if (all) {
  all.hidden = false;
  all.onchange = () => {
    for (const box of boxes) box.checked = all.checked;
    showPicked();
  };
  for (const box of boxes) box.onchange = showPicked;
  addEventListener("pageshow", showPicked);
  // Enter in the tag's field would otherwise press the form's first button, which compares.
  document.querySelector("#picked [name=tag]")?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    document.getElementById("set-tag").click();
  });
}
