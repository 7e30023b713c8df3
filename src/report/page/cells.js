// The sections that have a UMAP, and the choice of its colours.

const MOST_COLUMN_BUTTONS = 12;
const HOW_TO_ZOOM = "To zoom, double-click, pinch, or turn the wheel with Ctrl; then drag to move.";

// The first columns have buttons. The others are in a list, and the genes in another.
function columnChoices(columns, choose) {
  const places = upTo(columns.length);
  const plain = places.filter((i) => !columns[i].is_gene);
  const row = choices(plain.slice(0, MOST_COLUMN_BUTTONS).map((i) => columns[i].key), (i) => choose(plain[i]));
  const lists = [["More columns", plain.slice(MOST_COLUMN_BUTTONS)], ["Marker genes", places.filter((i) => columns[i].is_gene)]]
    .filter(([, listed]) => listed.length > 0)
    .map(([title, listed]) => element("select", { "aria-label": title }, element("option", { value: "", hidden: "" }, title),
      listed.map((i) => element("option", { value: i }, columns[i].key))));
  const clearOthers = (chosen) => lists.forEach((list) => list !== chosen && (list.value = ""));
  for (const list of lists) {
    list.addEventListener("change", () => {
      press(row.querySelectorAll("button"), null);
      clearOthers(list);
      choose(Number(list.value));
    });
  }
  row.addEventListener("click", (event) => event.target.matches("button") && clearOthers(null));
  return fill(row, {}, lists);
}

function pictureParts(picture, nCells) {
  assignColours(picture.columns);
  const plot = new CellPlot(picture);
  if (picture.columns.length === 0) return [element("div.picture.plain", {}, plot.node)];
  const frame = element("div.picture", {}, plot.node);
  const colourBy = (i) => {
    const column = picture.columns[i];
    if (!column.names) assignRamp(column);
    plot.show(column, null);
    frame.querySelector(".legend")?.remove();
    frame.append(column.names ? categoryLegend(column, nCells, plot) : numberLegend(column, picture.square > 0));
  };
  return [columnChoices(picture.columns, colourBy), frame];
}

// A sample of the cells, as lists of numbers.
function cellsSection({ picture, run }) {
  if (picture.failure) return section("cells", "Cells", element("p", {}, `There is no picture. ${picture.failure}`));
  const numbers = (list) => list.split(" ").map(Number);
  for (const name of ["x", "y"]) picture[name] = numbers(picture[name]);
  for (const column of picture.columns) column.codes = numbers(column.codes);
  const extras = picture.x.length - picture.n_random;
  const sample = picture.n_random === run.cells ? `all ${counted(run.cells, "cell")}.` :
    `${counted(picture.n_random, "cell")} drawn at random` +
    (extras > 0 ? `, and ${withCommas(extras)} more so that rare categories appear.` : ".");
  return section("cells", "Cells", pictureParts(picture, run.cells),
    note(`A UMAP of the latent of ${sample} `, picture.columns.length > 0 ? "The legend counts all cells. " :
      "There is no categorical column in obs to colour them by. ",
    element("code", {}, "syncyte cluster"), " saves a UMAP of every cell, with clusters."));
}

// Every cell, as arrays in Base64.
function wholePictureParts(picture, what) {
  const decode = (text, Type) => new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
  for (const name of ["x", "y"]) picture[name] = decode(picture[name], Uint16Array);
  picture.weights &&= decode(picture.weights, Uint32Array);
  for (const column of picture.columns) {
    if (column.names) {
      column.codes = Int32Array.from(decode(column.codes, column.code_bytes === 1 ? Uint8Array : Uint16Array), (code) => code - 1);
      column.n_categories = column.sizes.filter(Boolean).length;
    } else {
      column.levels = decode(column.levels, Uint16Array);
    }
  }
  return [...pictureParts(picture, picture.n_cells),
    note(`${what} `, picture.x.length > MOST_DOTS && "The colour is stronger where the cells are denser. ",
      picture.square > 0 && `Cells that lie very close are drawn as one, which makes ${counted(picture.x.length, "mark")}. `,
      HOW_TO_ZOOM),
    picture.left_out && note(`There is no room to colour by ${picture.left_out}.`)];
}

function atlasSection({ atlas, run }) {
  return atlas && section("cells", "Cells", wholePictureParts(atlas,
    `${run.options.umap ? "A" : "The input's"} UMAP of all ${counted(run.cells, "cell")}.`));
}

function referenceSection({ reference }) {
  return reference && section("reference", "The query on the reference", wholePictureParts(reference,
    "Each query cell lies among its nearest cells on the reference's UMAP, even if they are far. So check its novelty."));
}
