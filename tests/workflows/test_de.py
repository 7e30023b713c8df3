"""de against scvi-tools on the same model, and pseudobulk against pandas."""

import numpy as np
import pandas as pd
import pytest
import scvi

from support import commands, inputs, peer, program

RAW = [
    f"{name}{side}" for name in ("raw_mean", "non_zeros_proportion", "raw_normalized_mean") for side in "12"
]


def sparse_atlas():
    """Some genes are rare enough to set the pseudocount."""
    adata = inputs.small_atlas()
    keep = np.random.default_rng(0).random(adata.shape) < np.where(np.arange(70) < 8, 0.01, 1)
    adata.X = adata.X.multiply(keep).tocsr()
    adata.X.eliminate_zeros()
    return adata


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("de")
    data = inputs.save(sparse_atlas(), folder / "data.h5ad")
    return program.train(
        data, folder / "run", batch_key="batch", continuous_covariate_keys=["age"], max_epochs=40
    ), data


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "change", "delta": 0.5},
        {"mode": "change", "group1": ["type 2", "type 0"], "group2": "type 3", "batch_correction": True},
    ],
)
def test_columns_and_values_are_scvi_tools(options, trained, tmp_path):
    run, data = trained
    ours = commands.de(run, data, tmp_path / "de.csv", groupby="cell_type", **options)
    model = peer.load(run, sparse_atlas())
    theirs = []
    for seed in range(4):
        scvi.settings.seed = seed
        theirs.append(model.differential_expression(groupby="cell_type", silent=True, **options))
    assert list(ours.columns) == list(theirs[0].columns)
    assert list(ours["comparison"]) == list(theirs[0]["comparison"])
    assert all(rows.iloc[:, 0].is_monotonic_decreasing for _, rows in ours.groupby("comparison"))
    if "proba_de" in ours:
        rate = ours.groupby("comparison")["proba_not_de"].transform(lambda p: p.expanding().mean())
        assert list(ours["is_de_fdr_0.05"]) == list(rate <= 0.05)

    ours, *theirs = (table.set_index("comparison", append=True).sort_index() for table in [ours, *theirs])
    np.testing.assert_allclose(ours[RAW], theirs[0][RAW], rtol=1e-4)
    for column in ours.select_dtypes(float).columns.difference([*RAW, "delta"]):
        to_theirs = np.mean([(ours[column] - other[column]).abs().mean() for other in theirs])
        among_theirs = np.mean(
            [(a[column] - b[column]).abs().mean() for a in theirs for b in theirs if a is not b]
        )
        # Either distance is itself an estimate, and the pseudocount gives it only one value a comparison.
        assert to_theirs <= among_theirs * (3 if column == "pseudocounts" else 1.4), column


def test_results_do_not_depend_on_ranks(trained, tmp_path):
    run, data = trained
    options = {"groupby": "cell_type,sick", "mode": "change", "n_samples_overall": 60}
    one = commands.de(run, data, tmp_path / "one.csv", threads=2, **options)
    pd.testing.assert_frame_equal(
        commands.de(run, data, tmp_path / "three.csv", 3, **options), one, rtol=1e-6
    )
    assert one["comparison"].nunique() == 8


def test_names_stay_text_and_may_have_commas(tmp_path):
    adata = inputs.small_atlas()
    adata.var_names = ["=1+1", "@SUM(A1)", "+x", "-y", 'a,"b"', *adata.var_names[5:]]
    names = ["=cmd|' /c calc'!A0", "CD4-positive, alpha-beta T cell", "-2", "CD4-positive"]
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories(names)
    adata.obs.loc[adata.obs_names[:9], "cell_type"] = np.nan
    data = inputs.save(adata, tmp_path / "data.h5ad")
    run = program.train(data, tmp_path / "run", max_steps=1)
    table = commands.de(
        run, data, tmp_path / "de.csv", groupby="cell_type", group1=names[:2], n_samples_overall=10
    )
    assert set(table["group1"]) == {"'" + names[0], names[1]}
    assert set(table.index) == {"'" + name if name[0] in "=@+-" else name for name in adata.var_names}
    assert table["comparison"].iloc[0] == f"'{names[0]} vs Rest"
    rest = adata[adata.obs["cell_type"] != names[1], "gene9"].X.mean()
    assert table.loc["gene9", "raw_mean2"].iloc[1] == pytest.approx(rest)


def test_bad_groups_get_one_message(trained, tmp_path):
    run, data = trained
    cases = {
        'Did you mean "type 1"': ["--groupby", "cell_type", "--group1", "Type 1"],
        'has "never", which is not among': ["--groupby", "batch", "--group2", "never"],
        'single group "human"': ["--groupby", "species"],
        "both have": ["--groupby", "lane", "--group1", "2", "--group2", "2"],
        "no column": ["--groupby", "donor"],
        "--groupby is missing": [],
        "Name fewer at a time": ["--groupby", "age", "--max-memory", "1M"],
    }
    for words, arguments in cases.items():
        assert words in program.refusal("de", run.path, data, "--out", tmp_path / "de.csv", *arguments)
    program.refusal("de", run.path, data, "--out", tmp_path / "de.csv", "--groupby", "species", ranks=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("ranks", "options"), [(1, {}), (3, {"max_memory": "20K"})])
def test_pseudobulk_is_the_exact_sum_of_each_group(ranks, options, adata, tmp_path):
    adata.X.data[::7] = 2**24 - 1
    adata.obs.loc[adata.obs_names[:9], "batch"] = np.nan
    keys = ["batch", "lane", "sick"]
    ours = commands.pseudobulk(
        inputs.save(adata, tmp_path / "data.h5ad"), tmp_path / "sums.h5ad", ranks, groupby=keys, **options
    )
    groups = adata.to_df().astype(np.int64).groupby([adata.obs[key] for key in keys], observed=True)
    order = list(ours.obs[keys].itertuples(index=False, name=None))
    assert sorted(order) == sorted(groups.size().index)
    np.testing.assert_array_equal(ours.X, groups.sum().loc[order])
    assert list(ours.obs["n_cells"]) == list(groups.size().loc[order])
    pd.testing.assert_frame_equal(ours.var, adata.var)


def test_batch_correction_between_batches_says_why_it_finds_nothing(adata, tmp_path):
    adata.obs["condition"] = np.where(adata.obs["batch"] == "a", "treated", "control")
    data = inputs.save(adata, tmp_path / "data.h5ad")
    model = program.train(data, tmp_path / "run", batch_key="batch", max_steps=1, n_hidden=8).path

    def warnings(groupby, *words):
        words = [*words, f"--groupby={groupby}", "--n-samples-overall=20", "--out", tmp_path / "de.csv"]
        return program.run("de", model, data, *words, "--overwrite", ranks=2).stderr

    assert "both sides in 3 comparisons: c, a, b." in warnings("batch", "--batch-correction")
    assert "in 1 comparison: treated." in warnings("condition", "--batch-correction", "--group2=control")
    assert warnings("cell_type", "--batch-correction") == warnings("batch") == ""
