// A batch that has stopped running leaves a green page behind, so the page checks its own age.

function warnIfOld() {
  const built = document.getElementById("built");
  if (!built) return;
  const seconds = (Date.now() - Date.parse(built.dateTime)) / 1000;
  const [size, unit] = seconds < 7200 ? [60, "minutes"] : seconds < 172800 ? [3600, "hours"] : [86400, "days"];
  const warning = document.getElementById("out-of-date");
  warning.querySelector("span").textContent = `${Math.floor(seconds / size)} ${unit}`;
  warning.hidden = seconds <= Number(built.dataset.seconds);
}

warnIfOld();
// The page may stay open on a wall for weeks.
setInterval(warnIfOld, 60000);
