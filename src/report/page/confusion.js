// Given labels against predicted ones.

const MOST_MATRIX_CLASSES = 36;
const MOST_MISTAKES = 12;

// The counts of all labelled cells (`which` is 0) or of those that validate (1).
function confusionCounts(confusion, which) {
  const totals = confusion.totals.map((both) => both[which]);
  const pairs = confusion.pairs.map((pair) => ({ given: pair[0], predicted: pair[1], cells: pair[2 + which] }));
  const byPair = new Map(pairs.map((pair) => [`${pair.given} ${pair.predicted}`, pair.cells]));
  return { names: confusion.names, totals, pairs, cells: (given, predicted) => byPair.get(`${given} ${predicted}`) ?? 0 };
}

function confusionMatrix({ names, totals, cells }) {
  const shown = upTo(names.length).sort((a, b) => totals[b] - totals[a]).slice(0, MOST_MATRIX_CLASSES).sort((a, b) => a - b);
  const isCut = shown.length < names.length;
  const side = shown.length <= 10 ? 42 : shown.length <= 22 ? 27 : 20;
  const square = (given, predictedName, n, isRight) => {
    const share = n / (totals[given] || 1);
    const shade = `${isRight ? "36, 103, 179" : "208, 69, 76"}, ${n > 0 ? 0.08 + 0.92 * share : 0}`;
    return element("td", {
      title: `${names[given]} → ${predictedName}: ${counted(n, "cell")}`,
      style: `background: rgba(${shade}); color: ${share > 0.55 ? "white" : "inherit"}`,
    }, share >= 0.005 && String(Math.round(100 * share)));
  };
  const row = (given) => element("tr", {},
    element("th", { scope: "row" }, nameOf(names[given])),
    shown.map((predicted) => square(given, names[predicted], cells(given, predicted), given === predicted)),
    isCut && square(given, "another class", totals[given] - sum(shown.map((predicted) => cells(given, predicted))), false),
    element("td.number", {}, withCommas(totals[given])));
  const heads = [...shown.map((code) => names[code]), ...(isCut ? ["(another class)"] : [])];
  return element("div.scrolls", {},
    element("table.matrix", { style: `--side: ${side}px` },
      element("thead", {}, element("tr", {}, element("th.number", {}, "given ↓", element("br"), "predicted →\u00a0"),
        heads.map((name) => element("th", { scope: "col" }, nameOf(name))), element("th.number", {}, "cells"))),
      element("tbody", {}, shown.map(row))));
}

function commonMistakes({ names, pairs }) {
  const mistakes = pairs.filter((pair) => pair.given !== pair.predicted && pair.cells > 0).sort((a, b) => b.cells - a.cells);
  if (mistakes.length === 0) return null;
  return panel("Commonest mistakes", element("table.list", {},
    element("tr", {}, element("th", {}, "given"), element("th", {}, "predicted"), element("th.number", {}, "cells")),
    mistakes.slice(0, MOST_MISTAKES).map((pair) => element("tr", {},
      [pair.given, pair.predicted].map((code) => element("td", {}, nameOf(names[code]))),
      element("td.number", {}, withCommas(pair.cells))))));
}

function confusionSection({ confusion }) {
  if (!confusion) return null;
  const views = [
    { name: "Validation cells", noun: "labelled validation cell", counts: confusionCounts(confusion, 1) },
    { name: "All labelled cells", noun: "labelled cell", counts: confusionCounts(confusion, 0) },
  ].filter((view) => sum(view.counts.totals) > 0);
  const body = element("div");
  const show = (i) => {
    const { counts, noun } = views[i];
    const total = sum(counts.totals), nClasses = counts.names.length;
    const right = sum(upTo(nClasses).map((code) => counts.cells(code, code)));
    body.replaceChildren(
      element("div.confusions", {}, confusionMatrix(counts), commonMistakes(counts)),
      note(`The predicted label is the given one for ${percent(right / total)} of ${counted(total, noun)}. `,
        "Each square is a percentage of its row. ",
        nClasses > MOST_MATRIX_CLASSES && `The ${MOST_MATRIX_CLASSES} largest of ${withCommas(nClasses)} classes are shown.`));
  };
  return section("confusion", "Predicted labels", choices(views.map((view) => view.name), show), body);
}
