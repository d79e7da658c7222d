// What the reader has chosen is kept in the address after "#", so that a link opens on the same view.

const parameters = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
let choices = parameters();
const listeners = [];

export const chosen = (key) => choices.get(key);

// null forgets a choice.
export function choose(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) choices.delete(key);
    else choices.set(key, value);
  }
  try {
    history.replaceState(null, "", `#${choices}`);
  } catch {
    // A sandboxed frame may not change its address. The choice still holds on the page.
  }
}

// Calls `show` now, and again when another link to this page is opened.
export function follow(show) {
  listeners.push(show);
  show();
}

addEventListener("hashchange", () => {
  choices = parameters();
  for (const show of listeners) show();
});
