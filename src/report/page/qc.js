// Each sample's distributions in a run of `qc`, and the cells that limits would remove.

const QC_METRICS = [
  { column: "total_counts", title: "Counts", isLog: true },
  { column: "n_genes_by_counts", title: "Genes", isLog: true },
  { column: "pct_counts_mt", title: "Mitochondrial %", isLog: false },
];
const QC_BINS = 60;

// Each drawn cell is its three metrics, and 1 if it is an outlier.
function readQcCells(samples) {
  for (const sample of samples) {
    const numbers = sample.values.trim().split(" ").map(Number);
    sample.drawn = upTo(numbers.length / 4).map((i) => numbers.slice(4 * i, 4 * i + 4));
  }
}

// From a value to its place between 0 and 1, the same in all samples. The furthest thousandth is at the ends.
function qcAxis(samples, place) {
  const { isLog } = QC_METRICS[place];
  const bend = (value) => (isLog ? Math.log10(Math.max(1, value)) : value);
  const sorted = Float64Array.from(samples.flatMap(({ drawn }) => drawn.map((cell) => bend(cell[place])))).sort();
  const cut = Math.floor(sorted.length / 1000), margin = isLog ? 0.1 : 0;
  const low = isLog ? sorted[cut] - margin : 0, high = Math.max(sorted.at(-1 - cut) + margin, low + (isLog ? 0.5 : 6));
  const logTicks = upTo(10).flatMap((power) => (high - low > 2.5 ? [1] : [1, 2, 5]).map((factor) => factor * 10 ** power));
  const at = (value) => (bend(value) - low) / (high - low);
  return { at, ticks: (isLog ? logTicks : ticks(low, high, 5)).filter((value) => at(value) >= 0 && at(value) <= 1) };
}

function qcHistogram(sample, place, axis, isRemoved, limits) {
  const all = upTo(QC_BINS).fill(0), removed = upTo(QC_BINS).fill(0);
  for (const cell of sample.drawn) {
    const bin = clamp(Math.floor(axis.at(cell[place]) * QC_BINS), 0, QC_BINS - 1);
    all[bin] += 1;
    removed[bin] += isRemoved(cell);
  }
  const most = largest(all);
  const outline = (counts, colour) => shape("path", {
    fill: colour, d: `M0 1 ${counts.map((n, bin) => `V${(1 - Math.sqrt(n / most)).toFixed(3)} H${(bin + 1) / QC_BINS}`).join(" ")} V1 Z`,
  });
  const lines = limits.filter((value) => value !== null && axis.at(value) > 0 && axis.at(value) < 1)
    .map((value) => shape("line", { x1: axis.at(value), x2: axis.at(value), y1: 0, y2: 1 }));
  return shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": QC_METRICS[place].title },
    outline(all, BLUE), outline(removed, ORANGE), lines);
}

function qcSamplesSection({ qc: { samples, has_mt: hasMt }, run }) {
  readQcCells(samples);
  const places = upTo(hasMt ? 3 : 2);
  const axes = places.map((place) => qcAxis(samples, place));
  const field = (label) => element("input", { type: "number", min: 0, step: "any", "aria-label": label, placeholder: "none" });
  const fields = places.map((place) => ["least", "most"].map((end) => field(`${QC_METRICS[place].column}, at ${end}`)));
  const takesOutliers = element("input", { type: "checkbox", checked: "" });
  const grid = element("div.qc", { style: `--metrics: ${places.length}` }), verdict = element("p.advice");
  const short = (value) => (value >= 1000 ? `${value / 1000}k` : String(value));
  const isExact = samples.length === run.samples && samples.every(({ drawn, cells }) => drawn.length === cells);

  const draw = () => {
    const limits = fields.map((pair) => pair.map((input) => (input.value === "" ? null : Number(input.value))));
    const isRemoved = (cell) => (takesOutliers.checked && cell[3] === 1) ||
      limits.some(([least, most], place) => cell[place] < (least ?? -Infinity) || cell[place] > (most ?? Infinity));
    const removed = samples.map(({ drawn, cells }) => (drawn.filter(isRemoved).length * cells) / drawn.length);
    const lines = (sample, place) => [...limits[place], takesOutliers.checked ? sample.ranges[2 * place + 1] : null];
    grid.replaceChildren();
    fill(grid, {}, [
      ["Sample", "Cells", ...places.map((place) => QC_METRICS[place].title), "Removed"].map((title) => element("b", {}, title)),
      element("div.axis"), element("div.axis"),
      axes.map((axis) => element("div.axis", {}, axis.ticks.map((value) => element("span", { style: `left: ${100 * axis.at(value)}%` }, short(value))))),
      element("div.axis"),
      samples.flatMap((sample, i) => [nameOf(sample.name), element("div.number", {}, withCommas(sample.cells)),
        ...places.map((place) => qcHistogram(sample, place, axes[place], isRemoved, lines(sample, place))),
        element("div.number", {}, percent(removed[i] / sample.cells))]),
    ]);
    const terms = limits.flatMap((pair, place) => pair.map((limit, end) => limit !== null && `${QC_METRICS[place].column} ${end ? "<=" : ">="} ${limit}`));
    const condition = [takesOutliers.checked && "not outlier", ...terms].filter(Boolean).join(" and ");
    const total = sum(samples.map(({ cells }) => cells));
    verdict.replaceChildren();
    fill(verdict, {}, [
      element("b", {}, `This removes ${isExact ? "" : "about "}${withCommas(sum(removed))} of ${counted(total, "cell")}, ${percent(sum(removed) / total)}.`),
      condition && ["To apply it, give a command this run's folder as ", element("code", {}, "--obs"), ", and:", element("code.command", {}, `--cells "${condition}"`)],
    ]);
  };
  const controls = element("div.limits", {},
    element("label", {}, takesOutliers, " Remove the outliers"),
    places.map((place) => element("label", {}, `${QC_METRICS[place].title} from `, fields[place][0], " to ", fields[place][1])));
  controls.addEventListener("input", draw);
  draw();
  return section("samples", "Samples", controls, verdict,
    element("div", { style: "margin-top: 14px" }, colourKey([{ name: "kept", colour: BLUE }, { name: "removed", colour: ORANGE }])), grid,
    note("The lines are the limits. A bar's height is the square root of its cells, so that the tails show. ",
      !hasMt && "No gene is known to be mitochondrial. ",
      samples.length < run.samples && `These are the ${withCommas(samples.length)} samples with the highest share of outliers; samples.csv has all.`));
}

function qcReasonsSection({ run }) {
  const rows = run.reasons.map(({ phrase, cells }) => ({ name: `Cells ${phrase}`, values: [cells] }));
  return section("outliers", "Outliers", rows.length > 0 ? bars(rows, [ORANGE], withCommas) : element("p", {}, "No cell is an outlier."),
    note(`A cell is counted for the first reason that holds. Few and high mean over ${run.options.n_mads} median absolute ` +
      "deviations from the sample's median. A mitochondrial share of up to 5% always passes."));
}

const qcResourcesSection = ({ run }) => jobSection(run, [["measuring", run.measure_seconds], ["writing the results", run.output_seconds]]);
