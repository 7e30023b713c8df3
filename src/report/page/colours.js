// The colours of categories and of numbers.

const PALETTE = [
  BLUE, ORANGE, GREEN, RED, "#8a5fc0", "#1fb5c4", "#e878bd", "#8f5b3a", "#b5b821", "#17356b",
  "#8fbdf0", "#f5c842", "#8fd68a", "#8c1d40", "#c9a8ee", "#0d6b63", "#f7a399", "#c99a63", "#5c6b1a", "#c22bb0",
];
const NO_VALUE = "#c9cfd6";

// Past the palette, hues step by the golden angle, which keeps neighbours in a list apart.
const nthColour = (n) => PALETTE[n] ?? `hsl(${(n * 137.508) % 360}, ${55 + 12 * (n % 3)}%, ${36 + 7 * (n % 5)}%)`;

// Gives each column its `colours`. The palette goes to the largest categories, and a predicted label has the
// colour of the given one.
function assignColours(columns) {
  const ofLabel = new Map();
  for (const column of columns.filter((each) => each.names)) {
    const isLabel = column.use === "label" || column.use === "prediction";
    const known = isLabel ? ofLabel : new Map();
    const codes = upTo(column.names.length);
    if (codes.length > PALETTE.length) codes.sort((a, b) => column.sizes[b] - column.sizes[a]);
    for (const name of codes.map((code) => column.names[code])) {
      if (!known.has(name)) known.set(name, nthColour(known.size));
    }
    column.colours = column.names.map((name) => known.get(name));
  }
}

const categoryColour = (column, code) => (column ? column.colours[code] ?? NO_VALUE : BLUE);

const categoryName = (column, code) => column.names[code] ?? column.none ?? (column.use === "label" ? "(unlabelled)" : "(missing)");

// From low to high: matplotlib's viridis, at five points.
const RAMP = rampThrough([[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]]);
// Most cells lack a marker, so that fades into the background.
const GENE_RAMP = rampThrough([[216, 220, 226], [248, 170, 130], [222, 70, 50], [110, 0, 20]]);

function rampThrough(stops) {
  return upTo(128).map((step) => {
    const place = (step / 128) * (stops.length - 1), stop = Math.floor(place);
    return `rgb(${stops[stop].map((from, i) => Math.round(from + (stops[stop + 1][i] - from) * (place - stop)))})`;
  });
}
const TOP_LEVEL = 65534; // the next means that a mark has no value

const numberAt = (column, level) => column.least + ((column.most - column.least) * level) / TOP_LEVEL;

// In no more digits than the levels hold.
function numberText(column, level) {
  if (level > TOP_LEVEL) return column.none ?? "(missing)";
  const unit = 10 ** Math.ceil(Math.log10((column.most - column.least) / TOP_LEVEL || 1e-30));
  return (Math.round(numberAt(column, level) / unit) * unit + 0).toLocaleString("en-US", { maximumSignificantDigits: 5 });
}

// Gives a column of numbers `codes` and `colours` too. The ramp leaves out the furthest hundredth at each end.
function assignRamp(column) {
  if (column.codes) return;
  const sorted = column.levels.filter((level) => level <= TOP_LEVEL).sort();
  const cut = Math.floor((column.is_gene ? sorted.filter(Boolean) : sorted).length / 100);
  column.ends = sorted[cut] < sorted.at(-1 - cut) ? [sorted[cut], sorted.at(-1 - cut)] : [sorted[0], sorted.at(-1)];
  const [low, high] = column.ends;
  column.colours = column.is_gene ? GENE_RAMP : RAMP;
  column.codes = Int16Array.from(column.levels, (level) =>
    (level > TOP_LEVEL ? -1 : clamp(Math.floor(((level - low) / (high - low || 1)) * RAMP.length), 0, RAMP.length - 1)));
}
