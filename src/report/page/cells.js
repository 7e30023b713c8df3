// The UMAP, its legend, and the choice of colours.

const PALETTE = [
  BLUE, ORANGE, GREEN, RED, "#8a5fc0", "#1fb5c4", "#e878bd", "#8f5b3a", "#b5b821", "#17356b",
  "#8fbdf0", "#f5c842", "#8fd68a", "#8c1d40", "#c9a8ee", "#0d6b63", "#f7a399", "#c99a63", "#5c6b1a", "#c22bb0",
];
const NO_VALUE = "#c9cfd6";
const MOST_LEGEND_ENTRIES = 200;

// Past the palette, hues step by the golden angle, which keeps neighbours in a list apart.
const nthColour = (n) => PALETTE[n] ?? `hsl(${(n * 137.508) % 360}, ${55 + 12 * (n % 3)}%, ${36 + 7 * (n % 5)}%)`;

// Gives each column its `colours`. The palette goes to the largest categories, and a predicted label has the
// colour of the given one.
function assignColours(columns) {
  const ofLabel = new Map();
  for (const column of columns) {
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

const categoryName = (column, code) => column.names[code] ?? (column.use === "label" ? "(unlabelled)" : "(missing)");

class CellPlot {
  constructor(picture) {
    this.picture = picture;
    this.column = null;
    this.chosen = null; // the code of the category that stands out
    // Inputs are sorted by batch, so in their own order the last batch would hide the others.
    const scrambled = (i) => Math.imul(i, 0x9e3779b1);
    this.order = upTo(picture.x.length).sort((a, b) => scrambled(a) - scrambled(b));
    this.canvas = element("canvas", { role: "img", "aria-label": "A UMAP of the cells" });
    this.tip = element("div.tip", { hidden: "" });
    this.node = element("div.plot", {}, this.canvas, this.tip);
    this.canvas.addEventListener("pointermove", (event) => this.describe(event.offsetX, event.offsetY));
    this.canvas.addEventListener("pointerleave", () => (this.tip.hidden = true));
    whenSized(this.canvas, () => this.place());
  }

  place() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const across = largest(this.picture.x), up = largest(this.picture.y);
    const scale = Math.min((width - 20) / (across || 1), (height - 20) / (up || 1));
    this.x = this.picture.x.map((x) => width / 2 + (x - across / 2) * scale);
    this.y = this.picture.y.map((y) => height / 2 - (y - up / 2) * scale);
    this.radius = Math.max(1, Math.min(3.5, Math.min(width, height) / 4 / Math.sqrt(this.x.length)));
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.canvas.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
    this.draw();
  }

  show(column, chosen) {
    this.column = column;
    this.chosen = chosen;
    if (this.x) this.draw();
  }

  draw() {
    const pen = this.canvas.getContext("2d");
    const dot = (i, colour, radius) => {
      pen.fillStyle = colour;
      pen.beginPath();
      pen.arc(this.x[i], this.y[i], radius, 0, 2 * Math.PI);
      pen.fill();
    };
    pen.clearRect(0, 0, this.canvas.clientWidth, this.canvas.clientHeight);
    const code = (i) => this.column?.codes[i] ?? 0;
    const inFront = (i) => (this.chosen === null ? code(i) >= 0 : code(i) === this.chosen);
    for (const i of this.order.filter((i) => !inFront(i))) dot(i, this.chosen === null ? NO_VALUE : "#e4e8ec", this.radius);
    const front = this.order.filter(inFront);
    const radius = this.chosen !== null && front.length < 200 ? 4 : this.radius;
    for (const i of front) dot(i, this.chosen === -1 ? "#5d6b7a" : categoryColour(this.column, code(i)), radius);
  }

  describe(x, y) {
    let cell = -1, least = 8;
    this.x.forEach((_, i) => {
      const distance = Math.hypot(this.x[i] - x, this.y[i] - y);
      if (distance < least) [cell, least] = [i, distance];
    });
    this.tip.hidden = cell < 0 || !this.column;
    if (this.tip.hidden) return;
    this.tip.replaceChildren(...this.picture.columns.map((column) =>
      nameOf(`${column.key}: ${categoryName(column, column.codes[cell])}`)));
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.tip.style.cssText = (x < width / 2 ? `left: ${x + 12}px;` : `right: ${width - x + 12}px;`) +
      (y < height / 2 ? `top: ${y + 12}px` : `bottom: ${height - y + 12}px`);
  }
}

function legend(column, nCells, plot) {
  const isWhole = column.names.length === column.n_categories;
  const size = (code) => column.sizes[code] ?? (isWhole ? nCells - sum(column.sizes) : null);
  const codes = upTo(column.names.length);
  const isLong = codes.length > PALETTE.length;
  if (isLong) codes.sort((a, b) => size(b) - size(a));
  if (column.codes.includes(-1)) codes.unshift(-1);

  const entries = element("div.entries");
  const entry = (code) => {
    const button = element("button", { "aria-pressed": plot.chosen === code }, swatch(categoryColour(column, code)),
      nameOf(categoryName(column, code)), size(code) && element("span.number", {}, withCommas(size(code))));
    button.addEventListener("click", () => {
      plot.show(column, plot.chosen === code ? null : code);
      press(entries.children, plot.chosen === null ? null : button);
    });
    return button;
  };
  const rest = note();
  const list = (wanted) => {
    const found = codes.filter((code) => categoryName(column, code).toLowerCase().includes(wanted.toLowerCase()));
    entries.replaceChildren(...found.slice(0, MOST_LEGEND_ENTRIES).map(entry));
    const unlisted = found.length - entries.children.length;
    rest.textContent = unlisted > 0 ? `And ${withCommas(unlisted)} more: type to find one.` : "";
  };
  list("");
  const search = element("input", { type: "search", placeholder: "Find a category", "aria-label": "Find a category" });
  search.addEventListener("input", () => list(search.value));
  const drawn = isWhole ? "" : `, ${withCommas(column.names.length)} of them drawn`;
  return element("div.legend", {},
    note(`${counted(column.n_categories, "category", "categories")}${drawn}. Click one to pick it out.`),
    isLong && search, entries, rest);
}

function cellsSection({ picture, run }) {
  if (picture.failure) return section("cells", "Cells", element("p", {}, `There is no picture. ${picture.failure}`));
  assignColours(picture.columns);
  const plot = new CellPlot(picture);
  const hasColours = picture.columns.length > 0;
  const frame = element(hasColours ? "div.picture" : "div.picture.plain", {}, plot.node);
  const colourBy = (i) => {
    plot.show(picture.columns[i], null);
    frame.querySelector(".legend")?.remove();
    frame.append(legend(picture.columns[i], run.cells, plot));
  };
  const extras = picture.x.length - picture.n_random;
  const sample = picture.n_random === run.cells ? `all ${counted(run.cells, "cell")}.` :
    `${counted(picture.n_random, "cell")} drawn at random` +
    (extras > 0 ? `, and ${withCommas(extras)} more so that rare categories appear.` : ".");
  return section("cells", "Cells",
    hasColours && choices(picture.columns.map((column) => column.key), colourBy),
    frame,
    note(`A UMAP of the latent of ${sample} `, hasColours ? "The legend counts all cells." :
      "There is no categorical column in obs to colour them by."));
}
