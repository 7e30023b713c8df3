// The scores of several runs, as a table and as a plot.

const SCORE_GROUPS = [
  ["Aggregates", GREEN, { total: "Total", batch_correction: "Batch correction", bio_conservation: "Bio conservation" }],
  ["Batch correction", ORANGE, { bras: "BRAS", ilisi: "iLISI", graph_connectivity: "Graph connectivity", pcr_comparison: "PCR comparison" }],
  ["Bio conservation", BLUE, {
    isolated_labels: "Isolated labels", kmeans_nmi: "KMeans NMI", kmeans_ari: "KMeans ARI", silhouette_label: "Label silhouette", clisi: "cLISI",
  }],
];

// The shade shows a score's place between the column's least and greatest.
function scoreCell(value, all, colour) {
  if (value === null) return element("td");
  const least = smallest(all), share = (value - least) / Math.max(largest(all) - least, 0.02);
  return element("td", { style: `background: color-mix(in srgb, ${colour} ${Math.round(45 * share)}%, transparent)` }, value.toFixed(3));
}

function comparedSection({ compared, run }) {
  const valuesOf = (key) => compared.map((row) => row[key]).filter((value) => value !== null);
  const groups = SCORE_GROUPS
    .map(([title, colour, names]) => ({ title, colour, columns: Object.entries(names).filter(([key]) => valuesOf(key).length > 0) }))
    .filter(({ columns }) => columns.length > 0);
  const rank = (row) => row.total ?? row.batch_correction ?? row.bio_conservation ?? 0;
  const rows = compared.toSorted((a, b) => rank(b) - rank(a)).map((row) => element("tr", {},
    element("th", {}, element("bdi", {}, row.run)),
    groups.flatMap(({ colour, columns }) => columns.map(([key]) => scoreCell(row[key], valuesOf(key), colour)))));
  const { batch_key: batchKey, labels_key: labelsKey } = run.options;
  return section("scores", "Integration",
    element("div.compared", {}, element("table", {},
      element("thead", {},
        element("tr", {}, element("th"), groups.map(({ title, columns }) => element("th", { colspan: columns.length }, title))),
        element("tr", {}, element("th"), groups.flatMap(({ columns }) => columns.map(([, name]) => element("td", {}, name))))),
      element("tbody", {}, rows))),
    note("Higher is better. Every run is scored on the same ", counted(run.cells, "cell"),
      run.cells < run.shared_cells && `, drawn at random from ${withCommas(run.shared_cells)}`,
      ", with the batches of ", element("bdi", {}, batchKey), labelsKey && " and the labels of ", labelsKey && element("bdi", {}, labelsKey), ". ",
      labelsKey ? "The total weighs bio conservation at 0.6 and batch correction at 0.4, as in scib-metrics. A model that trained on these labels has flattered scores."
        : withFlags("Mixing alone rewards a run that has lost the cell types. Give --labels-key to score that too.")));
}

const compareResourcesSection = ({ run }) => jobSection(run, [
  ["reading, and the baseline", run.load_seconds], ["scoring", run.score_seconds],
]);
