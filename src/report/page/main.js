// The heading, the advice and the options, and the order of the sections.

// Sets the options in a sentence of ours as code.
function withFlags(text) {
  return text.split(/(--[a-z-]+(?: \d+| fast)?|syncyte doctor)/).map((part, i) => (i % 2 ? element("code", {}, part) : part));
}

const tile = (value, name) => element("div", {}, element("b", {}, value), element("span", {}, name));

const trainingTiles = (run) => [
  tile(withCommas(run.genes), "genes"),
  "proteins" in run && tile(withCommas(run.proteins), "proteins"),
  tile(withCommas(run.epochs), run.epochs === 1 ? "epoch" : "epochs"),
  tile(formatDuration(run.load_seconds + run.train_seconds + run.output_seconds + run.report_seconds), "in all"),
  tile(withCommas(run.cells_per_second), "cells a second"),
  "validation_accuracy" in run && tile(percent(run.validation_accuracy), "validation accuracy"),
];

const clusterTiles = (run) => [
  tile(withCommas(run.dimensions), `dimensions of ${run.use_rep}`),
  tile(run.clusterings.map(({ clusters }) => withCommas(clusters)).join(" · "), "clusters"),
  tile(formatDuration(run.total_seconds), "in all"),
];

const doubletTiles = (run) => [
  tile(withCommas(run.samples), run.samples === 1 ? "sample" : "samples"),
  tile(withCommas(run.doublets), `doublets, ${percent(run.doublets / (run.scored_cells || 1))}`),
  tile(formatDuration(run.total_seconds), "in all"),
];

const qcTiles = (run) => [
  tile(withCommas(run.samples), run.samples === 1 ? "sample" : "samples"),
  tile(withCommas(run.outliers), `outliers, ${percent(run.outliers / run.cells)}`),
  tile(formatDuration(run.total_seconds), "in all"),
];

const atlasTiles = (run) => [
  tile(withCommas(run.genes), "genes"),
  tile(withCommas(run.samples), run.samples === 1 ? "sample" : "samples"),
  tile(run.clusterings.map(({ clusters }) => withCommas(clusters)).join(" · "), "clusters"),
  tile(formatDuration(run.total_seconds), "in all"),
];

const compareTiles = (run) => [
  tile(withCommas(run.runs), run.runs === 1 ? "run" : "runs"),
  tile(formatDuration(run.total_seconds), "in all"),
];

const TILES = { compare: compareTiles, cluster: clusterTiles, doublets: doubletTiles, qc: qcTiles, atlas: atlasTiles };

function heading({ run }) {
  const inputs = run.options.data;
  const source = inputs.slice(0, 3).join(", ") + (inputs.length > 3 ? ` and ${withCommas(inputs.length - 3)} more` : "");
  document.title = `${run.options.out} · syncyte ${run.command}`;
  return element("header", {},
    element("h1", {}, `syncyte ${run.command}`),
    note(element("bdi", {}, source), " → ", element("bdi", {}, run.options.out)),
    element("div.tiles", {}, tile(withCommas(run.cells), "cells"), (TILES[run.command] ?? trainingTiles)(run)));
}

function adviceSection({ run }) {
  const items = run.advice.map(({ finding, cure, command }) =>
    element("p.advice", {}, element("b", {}, finding), withFlags(cure), command && element("code.command", {}, command)));
  return section("advice", "Advice", items.length > 0 ? items :
    element("p.advice.fine", {}, "Nothing looks wrong in the losses, the scores or the ranks' times."));
}

function optionsSection({ run }) {
  const rows = Object.entries({ version: run.versions.syncyte, ...run.options })
    .filter(([name, value]) => name !== "data" && value !== null && String(value) !== "")
    .map(([name, value]) => element("div", {}, element("span", {}, name.replaceAll("_", "-")), nameOf(String(value))));
  return element("section", { id: "options" },
    element("details", {}, element("summary", {}, element("h2", {}, "Options")), element("div.options", {}, rows)));
}

const data = JSON.parse(document.getElementById("data").textContent);
const sections = {
  cluster: [atlasSection, clustersSection, clusterResourcesSection],
  compare: [comparedSection, compareResourcesSection],
  qc: [qcSamplesSection, qcReasonsSection, qcResourcesSection],
  atlas: [atlasAdviceSection, atlasSection, markersSection, clustersSection, stepsSection, atlasResourcesSection],
  doublets: [doubletScoresSection, doubletSamplesSection, doubletResourcesSection],
}[data.run.command] ?? [adviceSection, referenceSection, cellsSection, scoresSection, confusionSection, curvesSection, resourcesSection];
for (const part of [heading, ...sections, optionsSection]) fill(document.querySelector("main"), {}, [part(data)]);
