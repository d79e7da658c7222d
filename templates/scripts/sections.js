// Links within the page. Left to the browser, each would wipe the reader's choices from the address.
import { choose, chosen, follow } from "./address.js";

function goTo(section) {
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const at = link.hash.slice(1);
    choose({ at });
    goTo(document.getElementById(at));
  });
}

follow(() => {
  const section = chosen("at") && document.getElementById(chosen("at"));
  if (section) goTo(section);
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
