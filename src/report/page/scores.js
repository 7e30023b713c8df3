// Batch mixing and label conservation.

function scoreRow(name, value, meaning, mark = null) {
  if (value === null) return null;
  const bar = track([[Math.max(0, value), BLUE]]);
  if (mark !== null) bar.append(element("div.mark", { style: `left: ${100 * mark}%` }));
  return element("div.score", {},
    element("div", {}, element("span", {}, name), element("b", {}, formatScore(value))), bar, note(meaning));
}

// With thousands of batches, iLISI is tiny even when they mix.
const formatScore = (value) => (value > 1e-5 && value < 0.0995 ? value.toPrecision(2) : Math.abs(value).toFixed(2));

function scorePanel(title, key, rows, ifNoKey) {
  if (key === null) return panel(title, note(...withFlags(ifNoKey)));
  return panel(element("div.name", { title: key }, `${title}, by ${key}`),
    rows.some(Boolean) ? rows : note("There are too few cells or categories to score."));
}

function scoresSection({ run, picture }) {
  if (picture.failure) return null;
  const scores = run.scores;
  const mixing = [
    scoreRow("iLISI", scores.ilisi, "How many batches a cell's neighbours come from. " +
      `The mark, at ${formatScore(scores.ilisi_if_mixed ?? 0)}, is what perfect mixing of these batches would score.`,
      scores.ilisi_if_mixed),
    scoreRow("Batch silhouette", scores.silhouette_batch, "How far the batches overlap within each label."),
  ];
  const conservation = [
    scoreRow("cLISI", scores.clisi, "How nearly a cell's neighbours all have one label."),
    scoreRow("Label silhouette", scores.silhouette_label, "How compact and distinct the labels are. 0.5 means that they overlap."),
  ];
  const labelsAre = (use) => picture.columns.some((column) => column.use === use);
  return section("scores", "Integration",
    element("div.panels", {},
      scorePanel("Batch mixing", scores.batch_key, mixing, "The run has no batches. Name their column with --batch-key."),
      scorePanel("Label conservation", scores.labels_key, conservation,
        "The run has no labels. Name a column of cell types with --labels-key.")),
    [...mixing, ...conservation].some(Boolean) && note(
      `Scores run from 0 to 1, as in scib-metrics, and higher is better. They are of ${counted(scores.cells, "cell")}` +
      (scores.cells < run.cells ? " drawn at random. " : ". "),
      labelsAre("guessed_label") && withFlags("The labels' column was chosen by its name; give --labels-key for another."),
      labelsAre("label") && run.predicted_labels && "The model trained on these labels, which flatters their scores."));
}
