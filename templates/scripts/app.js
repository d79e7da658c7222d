// What every page of the app does: shortcuts, menus that apply themselves, and copying a command.

// The token has done its work once the cookie is set, and must not be copied along with an address.
const own = new URL(location.href);
if (own.searchParams.has("token")) {
  own.searchParams.delete("token");
  history.replaceState(history.state, "", own);
}

// A key that is pressed while the next example loads must not label this one again.
let leaving = false;
addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  const isChange = (event.submitter?.getAttribute("formmethod") ?? event.target.method) === "post";
  if (leaving || (question && !confirm(question))) event.preventDefault();
  else leaving = isChange;
});
addEventListener("pageshow", () => {
  leaving = false;
});

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
  if (event.key === "Escape" && isTyping) event.target.blur();
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  if (event.key === "Enter" && event.target.matches("a, button:not(.word), summary")) return;
  const controls = [...document.querySelectorAll("[data-keys]")];
  const control = controls.find((it) => it.dataset.keys.split(" ").includes(event.key));
  if (!control || leaving) return;
  if (control.matches("input:not([type=checkbox])")) {
    // A digit starts the label that it was pressed for.
    if (event.key === "/") event.preventDefault();
    return control.focus();
  }
  event.preventDefault();
  control.click();
});

for (const control of document.querySelectorAll("[data-submits]"))
  control.onchange = () => control.form.requestSubmit();

addEventListener("click", async ({ target }) => {
  if (!target.matches?.("[data-copies]")) return;
  const code = target.previousElementSibling;
  getSelection().selectAllChildren(code);
  await navigator.clipboard?.writeText(code.textContent);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
});

for (const field of document.querySelectorAll("[data-remembers]")) {
  field.value = localStorage.getItem(field.name) ?? field.value;
  field.onchange = () => localStorage.setItem(field.name, field.value);
}
