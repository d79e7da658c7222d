// In the app, every count of a report leads to the list of its examples. examples.js describes the topics.
import { choice, data } from "./choice.js";
import { element } from "./dom.js";

export const links = data.links;

const ASKED = ["metric", "beta", "truth_version", "rater"];
export const placesOf = (topic) => Object.fromEntries([...topic.matchAll(/(\D)(\d*)/g)].map((found) => found.slice(1)));

export const isMatched = () => links.matched.includes(`${choice.baseline},${choice.run}`);

// `more` holds further options of `examples`, and `run` may be another run's place.
export function examplesAt(topic, { run = choice.run, paired = false, ...more } = {}) {
  const { m, t, p, s, d } = placesOf(topic);
  const [found, after, before] = d ? links.found[d] : [[], data.runs[run].id, paired && data.runs[choice.baseline].id];
  const where = [...found, ...(s ? [links.slices[s]] : [])];
  if (m) more.mistake = links.kinds[m];
  if (t && (more.mistake || more.only === "right")) more.label = links.classes[t];
  else if (t) where.push(`truth=${links.classes[t]}`);
  if (p !== undefined) where.push(`prediction=${links.classes[p] ?? ""}`);
  const query = new URLSearchParams({ run: `@${after}`, ...(before ? { baseline: `@${before}` } : {}), ...more });
  for (const condition of where) query.append("where", condition);
  for (const [key, value] of new URLSearchParams(location.search)) if (ASKED.includes(key)) query.set(key, value);
  return `/examples?${query}`;
}

export function linked(topic, content, options) {
  return links && content !== "0"
    ? element("a", { class: "opener", href: examplesAt(topic, options) }, content)
    : content;
}
