"""The pictures of every cell, in Chromium: that of `cluster`, and that of a query on its reference."""

import numpy as np
import pandas as pd
import pytest

from support import commands, inputs, program, report
from support.report import drawn_entries, texts

PAINTED = """() => {
  const canvas = document.querySelector("canvas");
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  return pixels.filter((value, i) => i % 4 === 3 && value > 0).length;
}"""


@pytest.fixture(scope="module")
def browser():
    with report.chromium() as chromium:
        yield chromium


def test_clusters_colours_and_zoom(browser, tmp_path):
    adata = inputs.cloud(2000)
    adata.obs["batch"] = pd.Categorical.from_codes(np.arange(2000) % 3, report.HOSTILE[:3])
    run = commands.cluster(inputs.save(adata, tmp_path / "a.h5ad"), tmp_path / "run", resolution="0.5,2")
    obs = run.adata.obs
    with report.opened(browser, run) as page:
        assert drawn_entries(page) == list(obs["leiden_0.5"].cat.categories)
        page.click("#clusters .choices button:text-is('leiden_2')")
        table = pd.crosstab(obs["leiden_2"], obs["batch"])
        assert texts(page, ".makeup .number") == [str(n) for n in table.sum(axis=1)]
        titles = page.locator(".makeup [title*=cell]").evaluate_all("(all) => all.map((s) => s.title)")
        assert [title.rpartition(" cell")[0] for title in titles] == [
            f"{batch}: {n}" for (_, batch), n in table.stack().items() if n > 0
        ]

        page.click("#cells .choices button:text-is('depth')")
        ends = [float(text) for text in texts(page, ".ramp .number")[::2]]
        assert ends == pytest.approx(obs["depth"].quantile([0.99, 0.01]).to_list(), abs=0.05)

        page.click("#cells .choices button:text-is('cell_type')")
        assert len(drawn_entries(page)) == 8
        for _ in range(5):
            page.click("[aria-label='Zoom in']")
        report.wait_for_drawing(page)
        assert len(drawn_entries(page)) < 4
        page.click("[aria-label='Show all']")
        report.wait_for_drawing(page)
        assert len(drawn_entries(page)) == 8
        assert page.locator("main :is(img, script, [onerror])").count() == 0


def test_too_many_cells_and_columns_for_a_mark_each(browser, tmp_path):
    n_cells = 100_000
    adata = inputs.cloud(n_cells, 2)
    adata.obsm["X_umap"] = adata.obsm["X_scVI"]
    adata.obs["rare"] = pd.Categorical(np.where(np.arange(n_cells) == 77_777, "the one", "the rest"))
    numbers = np.random.default_rng(0).random((n_cells, 110), np.float32)
    adata.obs = adata.obs.join(pd.DataFrame(numbers, adata.obs_names).add_prefix("number "))
    run = commands.cluster(
        inputs.save(adata, tmp_path / "a.h5ad"), tmp_path / "run", umap=False, n_neighbors=5
    )
    assert (run.path / "report.html").stat().st_size < 20e6
    with report.opened(browser, run) as page:
        notes = " ".join(texts(page, "#cells .note"))
        assert "The input's UMAP of all 100,000 cells" in notes
        assert "drawn as one" in notes
        assert "no room to colour by" in notes
        assert page.evaluate(PAINTED) > 20_000
        page.click("#cells .choices button:text-is('rare')")
        assert texts(page, ".entries .number") == ["1", "99,999"]
        page.click(".entries button:has-text('the one')")
        assert drawn_entries(page) == ["the one"]


def test_a_query_on_its_reference(browser, small, tmp_path):
    model = program.train(small, tmp_path / "model", cells="batch != 'a'", max_epochs=10, report=False)
    options = {"reference_latent": model.path, "labels_key": "cell_type", "max_epochs": 1}
    run = commands.map_query(model, small, tmp_path / "run", cells="batch == 'a'", **options)
    with report.opened(browser, run) as page:
        sizes = run.adata.obs["transferred_label"].value_counts(sort=False)
        assert texts(page, "#reference .entries button") == [
            f"(reference){model.adata.n_obs}",
            *(f"{name}{n}" for name, n in sizes.items() if n > 0),
        ]
        page.click("#reference .choices button:text-is('novelty')")
        top = float(texts(page, "#reference .ramp .number")[0])
        assert run.adata.obs["novelty"].quantile(0.98) <= top <= run.adata.obs["novelty"].max() + 0.01
