// What every part of the page is made with. Text enters the page only as text nodes and attribute values.

const BLUE = "#2467b3", ORANGE = "#ee8a1f", GREEN = "#3c9a5f", RED = "#d0454c", GREY = "#aab3be";

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

// `kind` is a tag and its classes, as in "p.note". Children that are false, null or empty are left out.
function element(kind, attributes = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, attributes, children);
}

function shape(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const section = (id, title, ...children) => element("section", { id }, element("h2", {}, title), ...children);
const panel = (title, ...children) => element("div", {}, element("h3", {}, title), ...children);
const note = (...children) => element("p.note", {}, ...children);
// A name from the data, on one line.
const nameOf = (text) => element("div.name", { title: text }, text);
const swatch = (colour) => element("span.swatch", { style: `background: ${colour}` });

function colourKey(parts) {
  return element("div.key", {}, parts.map((part) => element("span", {}, swatch(part.colour), part.name)));
}

// Each part is a share of the track's length, and a colour.
function track(parts) {
  return element("div.track", {}, parts.map(([share, colour]) =>
    element("div", { style: `width: ${100 * share}%; background: ${colour}` })));
}

function press(buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
}

// A row of buttons, of which the first starts chosen.
function choices(names, choose) {
  const buttons = names.map((name) => element("button.name", { title: name }, name));
  buttons.forEach((button, i) => button.addEventListener("click", () => {
    press(buttons, button);
    choose(i);
  }));
  buttons[0].click();
  return element("div.choices", {}, buttons);
}

function whenSized(node, draw) {
  new ResizeObserver(() => node.clientWidth > 0 && draw()).observe(node);
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const upTo = (n) => Array.from({ length: n }, (_, i) => i);

const withCommas = (n) => Math.round(n).toLocaleString("en-US");
const counted = (n, noun, plural = `${noun}s`) => `${withCommas(n)} ${n === 1 ? noun : plural}`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function formatBytes(n) {
  if (n < 1e6) return `${Math.ceil(n / 1e3)} kB`;
  return n < 1e9 ? `${withCommas(n / 1e6)} MB` : `${(n / 1e9).toFixed(1)} GB`;
}

function formatDuration(seconds) {
  if (seconds < 0.9995) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}
