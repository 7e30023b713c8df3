// The heading, the advice and the options, and the order of the sections.

// Sets the options in a sentence of ours as code.
function withFlags(text) {
  return text.split(/(--[a-z-]+(?: \d+| fast)?|syncyte doctor)/).map((part, i) => (i % 2 ? element("code", {}, part) : part));
}

function heading({ run }) {
  const inputs = run.options.data;
  const tile = (value, name) => element("div", {}, element("b", {}, value), element("span", {}, name));
  const source = inputs.slice(0, 3).join(", ") + (inputs.length > 3 ? ` and ${withCommas(inputs.length - 3)} more` : "");
  document.title = `${run.options.out} · syncyte ${run.command}`;
  return element("header", {},
    element("h1", {}, `syncyte ${run.command}`),
    note(element("bdi", {}, source), " → ", element("bdi", {}, run.options.out)),
    element("div.tiles", {},
      tile(withCommas(run.cells), "cells"),
      tile(withCommas(run.genes), "genes"),
      tile(withCommas(run.epochs), run.epochs === 1 ? "epoch" : "epochs"),
      tile(formatDuration(run.load_seconds + run.train_seconds + run.output_seconds + run.report_seconds), "in all"),
      tile(withCommas(run.cells_per_second), "cells a second"),
      "validation_accuracy" in run && tile(percent(run.validation_accuracy), "validation accuracy")));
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

function readData() {
  const data = JSON.parse(document.getElementById("data").textContent);
  if (data.picture.failure) return data;
  const numbers = (list) => list.split(" ").map(Number);
  for (const name of ["x", "y"]) data.picture[name] = numbers(data.picture[name]);
  for (const column of data.picture.columns) column.codes = numbers(column.codes);
  return data;
}

const data = readData();
const parts = [
  heading, adviceSection, cellsSection, scoresSection, confusionSection, curvesSection, resourcesSection, optionsSection,
];
for (const part of parts) fill(document.querySelector("main"), {}, [part(data)]);
