// The losses and the KL weight, by round: an epoch, or a part of a long one.

// Round numbers from `low` to `high`, about `n` of them, and at least `leastStep` apart.
function ticks(low, high, n, leastStep = 0) {
  const rough = Math.max((high - low) / n, leastStep);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= 0.999 * rough);
  const first = Math.ceil(low / step);
  return upTo(Math.floor(high / step) - first + 1).map((i) => Number(((first + i) * step).toPrecision(12)));
}

// The first epochs' losses dwarf the later changes, so in a long run they are left off the scale.
function lossRange(lines) {
  const values = lines.flatMap((line) => line.values.slice(Math.floor(line.values.length / 20))).filter(Number.isFinite);
  const low = smallest(values), high = largest(values);
  const margin = 0.08 * (high - low) || 0.02 * Math.abs(high) || 1;
  return [low - margin, high + margin];
}

function drawLines(svg, lines, [low, high], { rounds_per_epoch: perEpoch, kept_round: keptRound }) {
  const { clientWidth: width, clientHeight: height } = svg.parentNode;
  const n = lines[0].values.length;
  const left = 58, right = width - 14, top = 8, bottom = height - 36;
  const x = (round) => left + 8 + (right - left - 16) * (n === 1 ? 0.5 : (round - 1) / (n - 1));
  const y = (value) => bottom - (bottom - top) * (value - low) / (high - low);
  const curve = (line) => {
    const points = line.values.flatMap((value, i) => (value === null ? [] : [[x(i + 1), y(value)]]));
    return [
      shape("polyline", { points: points.join(" "), stroke: line.colour }),
      ...(n > 30 ? [] : points.map(([cx, cy]) => shape("circle", { cx, cy, r: 3, fill: line.colour }))),
    ];
  };
  svg.replaceChildren();
  fill(svg, {}, [
    ticks(low, high, 5).flatMap((value) => [
      shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" },
        Math.abs(value) < 1e6 ? value.toLocaleString("en-US", { maximumFractionDigits: 6 }) : value.toExponential(1)),
    ]),
    ticks(1 / perEpoch, n / perEpoch, width / 70, 1 / perEpoch).map((epoch) =>
      shape("text", { x: x(epoch * perEpoch), y: bottom + 16, "text-anchor": "middle" }, epoch.toLocaleString("en-US"))),
    shape("text", { x: (left + right) / 2, y: height - 3, "text-anchor": "middle" }, "epoch"),
    keptRound + 1 < n && shape("line", { class: "kept", x1: x(keptRound + 1), x2: x(keptRound + 1), y1: top, y2: bottom }),
    // An inner svg cuts off what is off the scale.
    shape("svg", { width, height: bottom }, lines.flatMap(curve)),
  ]);
}

function lineChart(title, allLines, history, range = null) {
  const lines = allLines.filter((line) => line.values.some(Number.isFinite));
  if (lines.length === 0) return null;
  const svg = shape("svg", { role: "img", "aria-label": title });
  const frame = element("div.chart", {}, svg);
  whenSized(frame, () => drawLines(svg, lines, range ?? lossRange(lines), history));
  return panel(title, colourKey(lines), frame);
}

function curvesSection({ history, run }) {
  const kept = run.kept_epoch + 1;
  const loss = (title, { train, validation }) => lineChart(title, [
    { name: "training", colour: BLUE, values: train },
    { name: "validation", colour: ORANGE, values: validation },
  ], history);
  const top = Math.max(run.options.max_kl_weight, largest(history.kl_weight)) || 1;
  const weight = { name: `${Number(run.final_kl_weight.toPrecision(3))} at the end`, colour: GREEN, values: history.kl_weight };
  return section("curves", "Training",
    element("div.panels", {},
      loss("Loss (negative ELBO)", history.elbo),
      lineChart("KL weight", [weight], history, [-0.03 * top, 1.03 * top]),
      loss("Reconstruction loss", history.reconstruction),
      loss("KL divergence", history.kl),
      lineChart("Classifier's accuracy", [{ name: "training", colour: BLUE, values: history.accuracy }], history, [-0.03, 1.03])),
    note("Losses are means over cells, and lower is better. ",
      history.kl_weight.length >= 20 && "The first losses may be off the scale. ",
      run.share_of_genes_per_step < 1 && "The training losses are noisy, since each step took a sample of the genes. ",
      run.validation_cells === 0 && "No cell was held out for validation. ",
      kept < run.epochs && `The weights are those of epoch ${kept}, at the dashed line.`));
}
