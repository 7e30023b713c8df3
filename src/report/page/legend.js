// What the colours of a picture mean.

const MOST_LEGEND_ENTRIES = 200;

function categoryLegend(column, nCells, plot) {
  const isWhole = column.names.length >= column.n_categories;
  const size = (code) => column.sizes[code] ?? (isWhole ? nCells - sum(column.sizes) : null);
  const codes = upTo(column.names.length).filter((code) => column.sizes[code] > 0);
  const isLong = codes.length > PALETTE.length;
  if (isLong && column.use !== "cluster") codes.sort((a, b) => size(b) - size(a));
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

function numberLegend(column, isPooled) {
  const [low, high] = column.ends;
  const marks = [high, (low + high) / 2, low].map((level) => element("span.number", {}, numberText(column, level)));
  return element("div.legend", {},
    note(`${column.is_gene ? "Log-normalised counts. " : ""}${isPooled ? "The mean of the cells at each place. " : ""}Values past either end have its colour.`),
    element("div.ramp", {}, element("div", { style: `background: linear-gradient(to top, ${column.colours})` }), element("div", {}, marks)));
}
