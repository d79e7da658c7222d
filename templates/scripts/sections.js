// The place on the page, and the parts that are unfolded.
import { choose, chosen, follow } from "./address.js";

const folds = [...document.querySelectorAll("details[data-fold]")];
const unfolded = () => folds.flatMap((fold) => (fold.open ? fold.dataset.fold : [])).join();
const usual = unfolded();

function goTo(section) {
  section.querySelector(":scope > [data-fold]:first-child")?.setAttribute("open", "");
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

follow(["open"], () => {
  const open = (chosen("open") ?? usual).split(",");
  for (const fold of folds) fold.open = open.includes(fold.dataset.fold);
});
for (const fold of folds) {
  fold.addEventListener("toggle", () => {
    if (unfolded() !== (chosen("open") ?? usual)) choose({ open: unfolded() === usual ? null : unfolded() });
  });
}

// Left to the browser, a link within the page would wipe the reader's choices from the address.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    choose({ at: link.hash.slice(1) });
    goTo(document.getElementById(chosen("at")));
  });
}

follow(["at"], () => {
  const section = chosen("at") && document.getElementById(chosen("at"));
  // A notice about the link stands at the top.
  if (section && document.getElementById("gone").hidden) goTo(section);
});

let settling;
addEventListener("scroll", () => {
  clearTimeout(settling);
  settling = setTimeout(() => {
    const top = [...document.querySelectorAll("section[id]")].find((it) => it.getBoundingClientRect().bottom > 100);
    const at = (scrollY > 100 && top?.id) || null;
    if (at !== chosen("at") && !document.querySelector("dialog[open]")) choose({ at });
  }, 100);
});

// Only some browsers can open a closed <details> from a style sheet.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  for (const details of closed) details.open = true;
  const restore = () => {
    for (const details of closed) details.open = false;
  };
  addEventListener("afterprint", restore, { once: true });
});
