// A status that stays open keeps itself current, unless someone is writing a note in it.

setInterval(async () => {
  const isWriting = [...document.querySelectorAll("[name=note]")].some((it) => it.value || it.matches(":focus"));
  const answer = await fetch("/progress").catch(() => null);
  document.getElementById("out-of-date").hidden = Boolean(answer?.ok);
  if (answer?.ok && !isWriting) location.replace(`/monitoring${location.search}`);
}, 60000);
