// The scores of a run of `doublets`, each sample's rate, and its times.

function drawHistograms(svg, series, threshold) {
  const { clientWidth: width, clientHeight: height } = svg.parentNode;
  const left = 58, right = width - 14, top = 8, bottom = height - 36;
  const shares = series.map(({ counts }) => counts.map((n) => n / (sum(counts) || 1)));
  const high = largest(shares.flat()) || 1;
  const x = (score) => left + (right - left) * score;
  const y = (share) => bottom - (bottom - top) * Math.sqrt(share / high);
  svg.replaceChildren();
  fill(svg, {}, [
    [0, 0.01, 0.05, 0.2, 0.5, 1].filter((share) => share <= high).flatMap((share) => [
      shape("line", { x1: left, x2: right, y1: y(share), y2: y(share) }),
      shape("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, `${100 * share}%`),
    ]),
    ticks(0, 1, 5).map((score) => shape("text", { x: x(score), y: bottom + 16, "text-anchor": "middle" }, String(score))),
    shape("text", { x: x(0.5), y: height - 3, "text-anchor": "middle" }, "doublet score"),
    shares.flatMap((bins, s) => bins.map((share, i) => shape("rect", {
      x: x(i / bins.length), width: (right - left) / bins.length, y: y(share), height: bottom - y(share),
      fill: series[s].colour, "fill-opacity": 0.6,
    }))),
    shape("line", { class: "kept", x1: x(threshold), x2: x(threshold), y1: top, y2: bottom }),
  ]);
}

function doubletScoresSection({ doublets, run }) {
  const series = [
    { name: "cells", colour: BLUE, counts: doublets.observed },
    { name: "simulated doublets", colour: ORANGE, counts: doublets.simulated },
  ];
  const svg = shape("svg", { role: "img", "aria-label": "Doublet scores" });
  const frame = element("div.chart", {}, svg);
  whenSized(frame, () => drawHistograms(svg, series, run.options.threshold));
  return section("scores", "Scores", colourKey(series), frame,
    note(...withFlags("Cells to the right of the dashed line are called doublets, and --threshold moves it. " +
      "Simulated doublets with low scores are pairs of alike cells, which no method can tell from one cell.")));
}

function doubletSamplesSection({ doublets: { samples }, run }) {
  const most = largest(samples.map(({ cells, doublets }) => doublets / cells)) || 1;
  const unscored = run.unscored_samples;
  return section("samples", "Samples",
    element("div.bars.makeup", {}, samples.flatMap(({ name, cells, doublets }) => [
      nameOf(name), element("div.number", {}, withCommas(cells)), track([[doublets / cells / most, BLUE]]),
      nameOf(`${percent(doublets / cells)}, ${counted(doublets, "doublet")}`),
    ])),
    note("Each row has a sample's cells, and the share of them that are called doublets. ",
      run.samples > samples.length && `These are the ${withCommas(samples.length)} highest of ${withCommas(run.samples)}; samples.csv has all.`),
    unscored.length > 0 && note(`${counted(unscored.length, "sample is", "samples are")} too small to judge: `,
      element("bdi", {}, unscored.slice(0, 100).join(", ")), unscored.length > 100 ? " and more." : "."));
}

const doubletResourcesSection = ({ run }) => jobSection(run, [
  ["embedding the cells", run.load_seconds], ["scoring the samples", run.score_seconds], ["writing the results", run.output_seconds],
]);
