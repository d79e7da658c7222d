// What the reader has chosen is kept in the address after "#", so that a link opens on the same view.
// It holds names and never places, so it also opens a later report.

const parameters = () =>
  new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : location.hash.replace("#", "at="));
let choices = parameters();
const listeners = [];

export const chosen = (key) => choices.get(key);

// null forgets a choice. A `step` is one that the browser's Back undoes.
export function choose(changes, { step = false } = {}) {
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) choices.delete(key);
    else choices.set(key, value);
  }
  try {
    if (step) history.pushState("step", "", `#${choices}`);
    else history.replaceState(history.state, "", `#${choices}`);
  } catch {
    // A sandboxed frame may not change its address. The choice still holds on the page.
  }
}

// Calls `show` now, and again when Back or another link to this page changes one of the `keys`.
export function follow(keys, show) {
  listeners.push([keys, show]);
  show();
}

// Says that the link names something which the page lacks.
export function gone(what) {
  const notice = document.getElementById("gone");
  if (!notice) return;
  notice.append(`This link names ${what}, which is not on this page. `);
  notice.hidden = false;
}

addEventListener("hashchange", () => {
  const before = choices;
  choices = parameters();
  for (const [keys, show] of listeners) if (keys.some((key) => before.get(key) !== choices.get(key))) show();
});
