// Follows slow work, and loads its page when that is ready.

const status = document.getElementById("progress");
for (;;) {
  const answer = await fetch(status.dataset.href).catch(() => null);
  if (!answer?.ok) {
    status.textContent = "The app has stopped. Start it again, and reload this page.";
    break;
  }
  const { done, stage, seconds } = await answer.json();
  if (done) {
    location.reload();
    break;
  }
  status.textContent = `${stage || "Reading the store"} (${seconds} s)`;
}
