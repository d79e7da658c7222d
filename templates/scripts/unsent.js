// A label that is half made is not stored yet, so leaving its example asks first.

const editor = document.querySelector("#editor form");
const state = () => String(new URLSearchParams(new FormData(editor)));
const opened = editor && state();

addEventListener("click", (event) => {
  const isChanged = editor && event.target.closest("a[href]") && state() !== opened;
  if (isChanged && !confirm("Leave without this label? Enter would take it.")) event.preventDefault();
});
