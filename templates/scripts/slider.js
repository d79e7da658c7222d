// Moving the threshold asks the server for the page's live parts again, and keeps the address in step.

const slider = document.getElementById("slider");
let asking = false;

async function showThreshold() {
  if (asking) return;
  asking = true;
  const query = () => `?${new URLSearchParams(new FormData(slider.form))}`;
  try {
    for (let shown = null; shown !== query(); ) {
      shown = query();
      const parts = (await (await fetch(shown)).text()).split("<!--live-->");
      const boxes = document.querySelectorAll("[data-live]");
      if (parts.length !== 2 * boxes.length + 1) return location.assign(shown);
      boxes.forEach((box, index) => {
        box.innerHTML = parts[2 * index + 1];
      });
      history.replaceState(null, "", shown);
    }
  } finally {
    asking = false;
  }
}

if (slider) {
  slider.oninput = () => {
    slider.form.threshold.value = slider.value;
    showThreshold();
  };
}
