// The steps of a run of `atlas`, and the dot plot of its markers.

const DOT_SIDE = 17;

function stepsSection({ run }) {
  let left = run.cells_in_inputs;
  const outcomes = {
    pack: `Read ${counted(run.cells_in_inputs, "cell")} and ${counted(run.genes, "gene")}`,
    qc: `Measured the cells of ${counted(run.samples, "sample")}`,
    genes: `Chose ${counted(run.model_genes, "gene")} to train on`,
    train: "Trained scVI",
    doublets: "Looked for doublets in each sample",
    cluster: `Found ${run.clusterings.map(({ clusters }) => withCommas(clusters)).join(" and ")} clusters, and the UMAP`,
    markers: "Tested every gene in every cluster",
    export: `Wrote ${counted(run.cells, "cell")} with all their genes`,
  };
  const rows = run.steps.map(({ name, command, out, removed, seconds }) => {
    left -= sum(removed.map(({ cells }) => cells));
    return element("tr", {},
      element("td", {},
        element("details", {}, element("summary", {}, `${outcomes[name]}.`), element("code.command", {}, command)),
        removed.map(({ cells, phrase }) => element("div.removed", {}, `Removed ${counted(cells, "cell")} `, ...withFlags(`${phrase}.`)))),
      element("td", {}, out.includes(".") ? out : element("a", { href: `${out}/report.html` }, `${out}/report.html`)),
      element("td.number", {}, withCommas(left)), element("td.number", {}, formatDuration(seconds)));
  });
  return section("steps", "Steps",
    element("table.list.steps", {}, element("tr", {}, element("th", {}, "Step"), element("th", {}, "Result"),
      element("th.number", {}, "Cells left"), element("th.number", {}, "Time")), rows),
    note("Open a step to see its command, which can be run alone."));
}

function dotPlot({ genes, rows }) {
  const left = 40, top = 14 + 7 * Math.min(14, largest(genes.map(({ name }) => name.length)));
  const x = (i) => left + DOT_SIDE * (i + 0.5), y = (i) => top + DOT_SIDE * (i + 0.5);
  const highest = genes.map((_, i) => largest(rows.map((row) => row.means[i])) || 1);
  const width = x(genes.length), height = y(rows.length);
  return shape("svg", { width, height, role: "img", "aria-label": "A dot plot of each cluster's markers" },
    genes.flatMap(({ name, cluster }, i) => [
      cluster !== genes[i - 1]?.cluster && shape("line", { x1: x(i - 0.5), x2: x(i - 0.5), y1: top, y2: y(rows.length - 0.5) }),
      shape("text", { transform: `translate(${x(i) + 4}, ${top - 4}) rotate(-90)` }, name),
    ]),
    rows.flatMap(({ name, means, shares }, row) => [
      shape("text", { x: left - 6, y: y(row) + 4, "text-anchor": "end" }, name),
      ...genes.map((gene, i) => shares[i] > 0 && shape("circle", {
        cx: x(i), cy: y(row), r: (DOT_SIDE / 2 - 0.5) * Math.sqrt(shares[i]), fill: GENE_RAMP[Math.round((means[i] / highest[i]) * (GENE_RAMP.length - 1))],
      }, shape("title", {}, `${gene.name} in cluster ${name}: ${percent(shares[i])} of the cells, mean ${means[i].toFixed(2)}`))),
    ]));
}

function markersSection({ dots }) {
  return dots?.genes.length > 0 && section("markers", "Markers", element("div.scrolls.dots", {}, dotPlot(dots)),
    note("A row is a cluster. A dot's area is the share of its cells that have the gene. Its colour is their mean log-normalised count, " +
      "from grey for none to dark red for the gene's highest. Each cluster adds its three best genes that are at least twice as high in it, " +
      "are in under half of the other cells, and are not shown already; markers.csv has all. ",
    dots.n_clusters > dots.rows.length && `These are the ${dots.rows.length} largest of ${withCommas(dots.n_clusters)} clusters.`));
}

const atlasAdviceSection = (data) => data.run.advice.length > 0 && adviceSection(data);

const atlasResourcesSection = ({ run }) => jobSection(run, run.steps.map(({ name, seconds }) => [name, seconds]));
