// Each cluster's size and its make-up by batch, and the times of a run of `cluster`.

function makeUpRows({ rows, n_clusters: nClusters }, batches) {
  const hasBatches = batches.length > 0;
  const most = largest(rows.map((row) => row.cells));
  const grid = element("div.bars.makeup", {}, rows.flatMap(({ name, cells, batches: nBatches, parts }) => {
    const shown = parts.toSorted((a, b) => batches[a[0]].code - batches[b[0]].code);
    const bar = track(hasBatches ? shown.map(([i, n]) => [n / cells, batches[i].colour]) : [[cells / most, BLUE]]);
    shown.forEach(([i, n], place) => (bar.children[place].title = `${batches[i].name}: ${counted(n, "cell")}, ${percent(n / cells)}`));
    const summary = parts.length === 0 ? "" :
      `${percent(parts[0][1] / cells)} ${batches[parts[0][0]].name}, of ${counted(nBatches, "batch", "batches")}`;
    return [nameOf(name), element("div.number", {}, withCommas(cells)), bar, nameOf(summary)];
  }));
  return [grid, nClusters > rows.length && note(`These are the first ${withCommas(rows.length)} of ${withCommas(nClusters)}.`)];
}

function clustersSection({ clusters: { clusterings, batches }, atlas, run }) {
  const colours = atlas?.columns.find((column) => column.use === "batch")?.colours;
  for (const batch of batches) batch.colour = colours?.[batch.code] ?? nthColour(batch.code);
  const body = element("div");
  const show = (i) => {
    const { resolution, clusters, modularity } = run.clusterings[i];
    body.replaceChildren();
    fill(body, {}, [...makeUpRows(clusterings[i], batches),
      note(`Leiden found ${counted(clusters, "cluster")} at resolution ${resolution}, with a modularity of ${modularity.toFixed(3)}.`)]);
  };
  const row = choices(clusterings.map((clustering) => clustering.key), show);
  return section("clusters", "Clusters", clusterings.length > 1 && row,
    batches.length > 0 && batches.length <= PALETTE.length && colourKey(batches.toSorted((a, b) => a.code - b.code)),
    body,
    batches.length > 0 ?
      note("Each bar divides a cluster's cells by ", element("bdi", {}, run.batch_key), ", up to its 20 largest batches. " +
        "A cluster that is nearly all one batch is either particular to that sample, or a batch effect.") :
      note("To see each cluster's batches, give ", element("code", {}, "--batch-key"), "."));
}

const clusterResourcesSection = ({ run }) => jobSection(run, [
  ["loading", run.load_seconds], ["neighbours", run.neighbors_seconds], ["Leiden", run.leiden_seconds],
  ["UMAP", run.umap_seconds], ["writing the results", run.output_seconds],
], run.ranks > run.nodes && note("The ranks of a node share the graph, so the bars do not add up."));
