// Time by phase, and time and memory by rank.

const MOST_NAMED_BARS = 32;
const PHASE_NAMES = {
  read_cells: "reading cells",
  gene_layer: "encoder's gene layer",
  head_products: "decoder's gene layers",
  heads_and_likelihood: "decoder and likelihood",
  classes: "classifier",
  update: "updating weights",
  sum_and_update: "summing and updating",
  between_nodes: "exchange between nodes",
  reduce: "exchange between GPUs",
  wait_for_threads: "waiting for threads",
  wait_for_ranks: "waiting for ranks",
  host_waits_for_gpu: "host waiting for GPU",
};

// Each row has a name and a value for each colour. Many rows are drawn thin, and named when pointed at.
function bars(rows, colours, format) {
  const most = largest(rows.map((row) => sum(row.values))) || 1;
  const isDense = rows.length > MOST_NAMED_BARS;
  const style = `--row: ${Math.max(1, Math.floor(320 / rows.length))}px`;
  const grid = element(isDense ? "div.bars.dense" : "div.bars", { style }, rows.flatMap((row) => {
    const total = format(sum(row.values));
    const bar = track(row.values.map((value, i) => [value / most, colours[i]]));
    bar.title = `${row.name}: ${total}`;
    return isDense ? [element("div"), bar, element("div")] : [nameOf(row.name), bar, element("div.number", {}, total)];
  }));
  return [grid, isDense && note(`A line for each of ${counted(rows.length, "rank")}. The longest is ${format(most)}.`)];
}

function timeBars(phases) {
  const rows = phases.filter(([, seconds]) => seconds >= 0.0005).map(([name, seconds]) => ({ name, values: [seconds] }));
  return bars(rows, [BLUE], formatDuration);
}

function rankBars(run, parts, values, format) {
  const rows = run.layout.map((rank, i) => ({
    name: run.nodes > 1 ? `rank ${rank.rank}, ${rank.host}` : `rank ${rank.rank}`,
    values: values(rank, i),
  }));
  return [parts.length > 1 && colourKey(parts), ...bars(rows, parts.map((part) => part.colour), format)];
}

// For a command that trains no model.
function jobSection(run, phases, memoryNote = null) {
  return section("resources", "Time and memory",
    element("div.panels", {},
      panel("Time by phase", timeBars(phases)),
      panel("Peak memory by rank", rankBars(run, [{ colour: BLUE }], (rank) => [rank.peak_resident_bytes], formatBytes), memoryNote)),
    note(`${counted(run.ranks, "rank")} of ${counted(run.threads, "thread")} on ${counted(run.nodes, "node")}. ${run.processor}.`));
}

function resourcesSection({ run, rank_seconds: rankSeconds }) {
  const meanOf = (phase) => sum(run.layout.map((rank) => rank.phase_seconds[phase] ?? 0)) / run.ranks;
  const inTraining = Object.keys(run.layout[0].phase_seconds)
    .map((phase) => [PHASE_NAMES[phase] ?? phase.replaceAll("_", " "), meanOf(phase)])
    .sort((a, b) => b[1] - a[1]);
  const uses = [{ name: "working", colour: BLUE }, { name: "exchanging", colour: ORANGE }, { name: "waiting", colour: RED }];
  const memories = [{ name: "its own, in training", colour: BLUE }, { name: "shared, or held briefly", colour: GREY }];
  const memoryOf = (rank) => [rank.private_bytes_after_training, rank.peak_resident_bytes - rank.private_bytes_after_training];
  return section("resources", "Time and memory",
    element("div.panels", {},
      panel("Time by phase", timeBars([
        ["loading", run.load_seconds], ["training", run.train_seconds],
        ["writing the results", run.output_seconds], ["this report", run.report_seconds],
      ])),
      panel(run.ranks > 1 ? "Within training, for the mean rank" : "Within training", timeBars(inTraining)),
      panel("Peak memory by rank", rankBars(run, memories, memoryOf, formatBytes),
        note(`The counts take ${formatBytes(run.store_bytes)} on a node.`,
          run.ranks > run.nodes && " Its ranks share them, so the bars do not add up.")),
      run.ranks > 1 && panel("Training steps by rank", rankBars(run, uses, (_, i) => rankSeconds[i], formatDuration)),
      run.layout[0].device && panel("Peak GPU memory by rank",
        rankBars(run, [{ colour: GREEN }], (rank) => [rank.device?.peak_bytes ?? 0], formatBytes))),
    note(`${counted(run.ranks, "rank")} of ${counted(run.threads, "thread")} on ${counted(run.nodes, "node")}, ` +
      `with the ${run.engine} engine and placement ${run.placement}. ${run.layout[0].device?.name ?? run.processor}.`));
}
