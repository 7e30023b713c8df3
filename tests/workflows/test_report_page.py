"""report.html in Chromium. `report.opened` checks every page for requests, errors and overflow."""

import h5py
import numpy as np
import pandas as pd
import pytest

from support import commands, inputs, report
from support.program import train
from support.report import HOSTILE, drawn_entries, texts


@pytest.fixture(scope="module")
def browser():
    with report.chromium() as chromium:
        yield chromium


def test_three_categories(browser, adata, small, tmp_path):
    run = train(small, tmp_path / "run", batch_key="batch", labels_key="cell_type", max_epochs=12, ranks=2)
    with report.opened(browser, run) as page:
        assert texts(page, ".advice b") == [advice["finding"] for advice in run.facts["advice"]]
        assert drawn_entries(page) == ["c", "a", "b"]
        assert texts(page, ".entries .number") == [str((adata.obs["batch"] == name).sum()) for name in "cab"]
        page.click(".choices button:text-is('cell_type')")
        assert drawn_entries(page) == ["type 0", "type 1", "type 2", "type 3"]
        page.click(".entries button:has-text('type 2')")
        assert drawn_entries(page) == ["type 2"]

        shown = [float(text) for text in texts(page, ".score b")]
        names = ["ilisi", "silhouette_batch", "clisi", "silhouette_label"]
        assert shown == pytest.approx([run.facts["scores"][name] for name in names], abs=0.005)

        for chart, column in [("Loss (negative ELBO)", "elbo_train"), ("KL weight", "kl_weight")]:
            svg = page.locator(f"svg[aria-label='{chart}']")
            heights = np.array(
                svg.locator("polyline").first.get_attribute("points").replace(",", " ").split(), float
            )
            ticks = svg.locator("text[text-anchor=end]").evaluate_all(
                "(all) => all.map((t) => [t.getAttribute('y') - 4, Number(t.textContent)])"
            )
            read_off = np.polyval(np.polyfit(*np.transpose(ticks), 1), heights[1::2])
            np.testing.assert_allclose(read_off, run.history[column], rtol=1e-6, atol=1e-6)

        memory = page.locator("h3:text-is('Peak memory by rank') ~ .bars .number").all_text_contents()
        assert memory == [f"{n / 1e6:,.0f} MB" for n in run.by_rank("peak_resident_bytes")]


def test_three_thousand_categories_in_a_narrow_window(browser, tmp_path):
    adata = inputs.small_atlas(15_000, 10)
    adata.obs["donor"] = pd.Categorical([f"donor {i}" for i in np.minimum(np.arange(15_000), 2999)])
    run = train(inputs.save(adata, tmp_path / "data.h5ad"), tmp_path / "run", batch_key="donor", max_steps=1)
    with report.opened(browser, run, width=380) as page:
        assert texts(page, ".legend .note") == [
            "3,000 categories. Click one to pick it out.",
            "And 2,800 more: type to find one.",
        ]
        assert texts(page, ".entries button")[0] == "donor 299912,001"
        page.fill(".legend input", "Donor 1234")
        page.click(".entries button")
        assert drawn_entries(page) == ["donor 1234"]


def test_one_epoch_with_no_columns_and_no_validation(browser, adata, tmp_path):
    adata.obs = adata.obs[[]]
    run = train(inputs.save(adata, tmp_path / "data.h5ad"), tmp_path / "run", max_epochs=1, train_size=1)
    with report.opened(browser, run) as page:
        assert drawn_entries(page) == ["train"]
        assert texts(page, "#scores code") == ["--batch-key", "--labels-key"]
        assert page.locator("#curves circle").count() == 4
        assert "validation" not in texts(page, "#curves .key span")


def test_the_confusion_matrix(browser, adata, tmp_path):
    adata.obs["fine"] = pd.Categorical([f"class {i % 45:02}" for i in range(600)])
    data = inputs.save(adata, tmp_path / "data.h5ad")
    model = train(data, tmp_path / "model", max_epochs=5)
    for key, n_shown in [("cell_type", 4), ("fine", 36)]:
        run = commands.annotate(model, data, tmp_path / key, labels_key=key)
        obs = run.adata.obs
        with report.opened(browser, run) as page:
            assert f"{run.facts['validation_accuracy']:.1%}" in texts(page, "#confusion .note")[0]
            page.click("button:text-is('All labelled cells')")
            names = texts(page, ".matrix tbody th")
            table = pd.crosstab(obs[key], obs["predicted_label"], normalize="index", dropna=False)
            expected = table.reindex(index=names, columns=names, fill_value=0).to_numpy()
            squares = np.array([float(text or 0) for text in texts(page, ".matrix td[title]")]).reshape(
                n_shown, -1
            )
            np.testing.assert_allclose(squares[:, :n_shown], 100 * expected, atol=0.501)
            np.testing.assert_allclose(squares[:, n_shown:].sum(1), 100 * (1 - expected.sum(1)), atol=0.501)


def test_names_from_the_data_stay_text(browser, adata, tmp_path):
    names = [*HOSTILE, "é" * 5000, "to be spoilt"]
    key = "<b onclick=alert(1)>kind"
    adata.obs[key] = pd.Categorical.from_codes(np.arange(600) % len(names), names)
    data = inputs.save(adata, tmp_path / "<i>data.h5ad")
    with h5py.File(data, "r+") as file:
        del file[f"obs/{key}/categories"]
        stored = [*(name.encode() for name in names[:-1]), b"bad \xff bytes"]
        file.create_dataset(f"obs/{key}/categories", data=stored, dtype=h5py.string_dtype())
    model = train(data, tmp_path / "model", batch_key=key, max_epochs=1)
    run = commands.annotate(model, data, tmp_path / "<u>run", labels_key=key, max_epochs=1)

    expected = sorted([*HOSTILE, "é" * 200 + "…", "bad \ufffd bytes"])
    with report.opened(browser, run) as page:
        assert texts(page, "#cells .choices button")[0] == key
        assert sorted(texts(page, ".entries .name")) == sorted(texts(page, ".matrix tbody th")) == expected
        assert texts(page, "header bdi") == [str(data), str(run.path)]

        picture = report.data_of(run)["picture"]
        points = np.column_stack([picture["x"], np.negative(picture["y"])])
        box = page.locator("canvas").bounding_box()
        size = np.array([box["width"], box["height"]])
        centred = points[1] - (points.max(0) + points.min(0)) / 2
        x, y = size / 2 + centred * ((size - 20) / np.ptp(points, axis=0)).min()
        page.hover("canvas", position={"x": x, "y": y})
        assert texts(page, ".tip .name")[0].removeprefix(f"{key}: ") in expected
        assert page.locator("main :is(img, script, i, u, [onclick], [onerror])").count() == 0


def test_a_picture_that_fails_leaves_the_run_and_the_rest_of_the_page(browser, adata, tmp_path):
    adata.obs["age"] = np.where(np.arange(600) == 0, 1e25, adata.obs["age"])
    options = {"continuous_covariate_keys": ["age"], "encode_covariates": True, "train_cells": "age < 100"}
    run = train(
        inputs.save(adata, tmp_path / "data.h5ad"), tmp_path / "run", max_epochs=2, ranks=2, **options
    )
    assert run.stderr.count("The report has no picture of the cells") == 1
    with report.opened(browser, run) as page:
        assert texts(page, "h2") == ["Advice", "Cells", "Training", "Time and memory", "Options"]
        assert "huge or not a number" in page.inner_text("#cells")
