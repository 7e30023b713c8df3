// A picture of marks, which zooms. A mark is a cell or, with `weights`, all the cells in a small square.

const MOST_DOTS = 30000; // more marks in view are drawn as density
const MOST_ZOOM = 256;
const MOST_NAMED_CLUSTERS = 80;
const BEHIND = "#e4e8ec";

// A colour's red, green and blue, as the low bytes of a pixel.
function pixelOf(colour) {
  pixelOf.pen ??= document.createElement("canvas").getContext("2d");
  pixelOf.pen.fillStyle = colour;
  const bits = parseInt(pixelOf.pen.fillStyle.slice(1), 16);
  return (bits >> 16) | (bits & 0xff00) | ((bits & 0xff) << 16);
}

// Inputs are sorted by batch, so in their own order the last batch would hide the others. In this one, a mark's chance
// to lie on top is in proportion to its cells.
function drawingOrder(n, weights) {
  const keys = Float64Array.from({ length: n }, (_, i) => {
    let bits = Math.imul(i + 1, 0x9e3779b1);
    bits = Math.imul(bits ^ (bits >>> 15), 0x85ebca6b);
    return Math.floor(((bits >>> 0) / 2 ** 32) ** (1 / (weights?.[i] ?? 1)) * 2 ** 30) * 2 ** 20 + i;
  });
  return Int32Array.from(keys.sort(), (key) => key % 2 ** 20);
}

class CellPlot {
  constructor(picture) {
    this.picture = picture;
    this.column = null;
    this.chosen = null; // the code of the category that stands out
    this.order = drawingOrder(picture.x.length, picture.weights);
    this.extent = [largest(picture.x), largest(picture.y)];
    this.zoom = 1;
    this.centre = this.extent.map((length) => length / 2);
    this.canvas = element("canvas", { role: "img", "aria-label": "A UMAP of the cells" });
    this.tip = element("div.tip", { hidden: "" });
    this.node = element("div.plot", {}, this.canvas, this.zoomButtons(), this.tip);
    this.listen();
    whenSized(this.canvas, () => {
      this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
      this.canvas.height = this.canvas.clientHeight * devicePixelRatio;
      this.draw();
    });
  }

  zoomButtons() {
    return element("div.zoom", {}, [["+", "Zoom in", 2], ["−", "Zoom out", 0.5], ["All", "Show all", 0]].map(([text, title, factor]) => {
      const button = element("button", { title, "aria-label": title }, text);
      button.addEventListener("click", () => this.zoomBy(factor, this.canvas.clientWidth / 2, this.canvas.clientHeight / 2));
      return button;
    }));
  }

  // The wheel alone scrolls the page. A pinch on a trackpad comes as the wheel with Ctrl.
  listen() {
    const on = (name, act) => this.canvas.addEventListener(name, act);
    on("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoomBy(2 ** (-clamp(event.deltaY, -25, 25) / 50), event.offsetX, event.offsetY);
    });
    on("dblclick", (event) => this.zoomBy(2, event.offsetX, event.offsetY));
    on("pointerdown", (event) => {
      this.held = this.placeAt(event.offsetX, event.offsetY);
      this.canvas.setPointerCapture(event.pointerId);
    });
    on("lostpointercapture", () => (this.held = null));
    on("pointermove", ({ offsetX: x, offsetY: y }) => (this.held ? this.bring(this.held, x, y) : this.describe(x, y)));
    on("pointerleave", () => (this.tip.hidden = true));
  }

  // In CSS pixels, a place is at [left + x * scale, top - y * scale].
  get view() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const scale = this.zoom * Math.min((width - 20) / (this.extent[0] || 1), (height - 20) / (this.extent[1] || 1));
    return { width, height, scale, left: width / 2 - this.centre[0] * scale, top: height / 2 + this.centre[1] * scale };
  }

  placeAt(x, y) {
    const { scale, left, top } = this.view;
    return [(x - left) / scale, (top - y) / scale];
  }

  zoomBy(factor, x, y) {
    const place = this.placeAt(x, y);
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    this.node.classList.toggle("zoomed", this.zoom > 1);
    this.bring(place, x, y);
  }

  // Moves the view so that a place is at this pixel.
  bring(place, x, y) {
    const now = this.placeAt(x, y);
    this.centre = this.centre.map((value, axis) =>
      (this.zoom === 1 ? this.extent[axis] / 2 : clamp(value + place[axis] - now[axis], 0, this.extent[axis])));
    this.tip.hidden = true;
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  show(column, chosen) {
    this.column = column;
    this.chosen = chosen;
    this.draw();
  }

  draw() {
    this.frame = null;
    const view = this.view;
    if (view.width === 0) return;
    const { x, y, square = 0 } = this.picture;
    const [left, top] = this.placeAt(-10, -10), [right, bottom] = this.placeAt(view.width + 10, view.height + 10);
    const inView = this.order.filter((i) => x[i] >= left && x[i] <= right && y[i] >= bottom && y[i] <= top);
    const code = (i) => this.column?.codes[i] ?? 0;
    const inFront = (i) => (this.chosen === null ? code(i) >= (this.column?.is_gene ? 1 : 0) : code(i) === this.chosen);
    const radius = Math.max(0.6 * square * view.scale, Math.min(3.5, Math.min(view.width, view.height) / 4 / Math.sqrt(inView.length)));
    const layers = [
      [inView.filter((i) => !inFront(i)), () => (this.chosen === null && !this.column?.is_gene ? NO_VALUE : BEHIND)],
      [inView.filter(inFront), (i) => (this.chosen === -1 ? "#5d6b7a" : categoryColour(this.column, code(i)))],
    ];
    const pen = this.canvas.getContext("2d");
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, view.width, view.height);
    for (const layer of layers) {
      const isRare = layer === layers[1] && this.chosen !== null && layer[0].length < 200;
      if (layer[0].length > MOST_DOTS) this.drawDensity(pen, view, ...layer, radius);
      else this.drawDots(pen, view, ...layer, Math.max(isRare ? 4 : 1, radius));
    }
    if (this.column?.use === "cluster") this.nameClusters(pen, view);
  }

  drawDots(pen, { scale, left, top }, marks, colourOf, radius) {
    const { x, y, weights } = this.picture;
    const full = weights && Math.log(1 + largest(marks.map((i) => weights[i])));
    for (const i of marks) {
      if (weights && this.chosen === null) pen.globalAlpha = 0.35 + (0.65 * Math.log(1 + weights[i])) / full;
      pen.fillStyle = colourOf(i);
      pen.beginPath();
      pen.arc(left + x[i] * scale, top - y[i] * scale, radius, 0, 2 * Math.PI);
      pen.fill();
    }
    pen.globalAlpha = 1;
  }

  // A pixel has the colour of the mark on top, and is the more opaque the more cells it has.
  drawDensity(pen, { scale, left, top }, marks, colourOf, radius) {
    const { x, y, weights } = this.picture;
    const { width, height } = this.canvas;
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer), cells = new Float32Array(pixels.length);
    const side = Math.max(1, Math.round(2 * Math.max(0.75, radius) * devicePixelRatio));
    const known = new Map();
    for (const i of marks) {
      const colour = colourOf(i);
      if (!known.has(colour)) known.set(colour, pixelOf(colour));
      const pixel = known.get(colour), weight = weights?.[i] ?? 1;
      const column = Math.round((left + x[i] * scale) * devicePixelRatio - side / 2);
      const row = Math.round((top - y[i] * scale) * devicePixelRatio - side / 2);
      for (let r = Math.max(0, row); r < Math.min(height, row + side); ++r) {
        for (let c = Math.max(0, column); c < Math.min(width, column + side); ++c) {
          pixels[r * width + c] = pixel;
          cells[r * width + c] += weight;
        }
      }
    }
    const filled = cells.filter((n) => n > 0).sort();
    const full = Math.log(1 + filled[Math.floor(0.9 * filled.length)]);
    cells.forEach((n, i) => n > 0 && (pixels[i] |= Math.min(255, 40 + (216 * Math.log(1 + n)) / full) << 24));
    const layer = element("canvas", { width, height });
    layer.getContext("2d").putImageData(image, 0, 0);
    pen.drawImage(layer, 0, 0, width / devicePixelRatio, height / devicePixelRatio);
  }

  // Each at the median of its marks.
  nameClusters(pen, { scale, left, top }) {
    const column = this.column;
    if (!column.middles) {
      const members = column.names.slice(0, MOST_NAMED_CLUSTERS).map(() => []);
      column.codes.forEach((code, i) => members[code]?.push(i));
      column.middles = members.map((marks) =>
        [this.picture.x, this.picture.y].map((axis) => Float32Array.from(marks, (i) => axis[i]).sort()[marks.length >> 1]));
    }
    Object.assign(pen, {
      font: "600 13px system-ui, sans-serif", textAlign: "center", textBaseline: "middle",
      fillStyle: "#1d2733", strokeStyle: "#ffffffd8", lineWidth: 3, lineJoin: "round",
    });
    column.middles.forEach(([x, y], code) => {
      if (this.chosen !== null && this.chosen !== code) return;
      for (const write of [pen.strokeText, pen.fillText]) write.call(pen, column.names[code], left + x * scale, top - y * scale, 160);
    });
  }

  describe(atX, atY) {
    const { x, y, weights, columns, square = 0 } = this.picture;
    const { width, height, scale } = this.view;
    const place = this.placeAt(atX, atY);
    let mark = -1, least = Math.max(8 / scale, square) ** 2;
    for (let i = 0; i < x.length; ++i) {
      const apart = (x[i] - place[0]) ** 2 + (y[i] - place[1]) ** 2;
      if (apart < least) [mark, least] = [i, apart];
    }
    this.tip.hidden = mark < 0 || !this.column;
    if (this.tip.hidden) return;
    const lines = columns.filter((column, i) => (i < 8 && !column.is_gene) || column === this.column).map((column) =>
      `${column.key}: ${column.names ? categoryName(column, column.codes[mark]) : numberText(column, column.levels[mark])}`);
    if (weights?.[mark] > 1) lines.unshift(`One of ${counted(weights[mark], "cell")} here`);
    this.tip.replaceChildren(...lines.map(nameOf));
    this.tip.style.cssText = (atX < width / 2 ? `left: ${atX + 12}px;` : `right: ${width - atX + 12}px;`) +
      (atY < height / 2 ? `top: ${atY + 12}px` : `bottom: ${height - atY + 12}px`);
  }
}
