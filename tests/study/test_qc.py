"""`qc` against scanpy's calculate_qc_metrics, and the same metrics in other commands' options."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
import scipy.stats

from support import commands, inputs, report
from support.choosing import chosen, refusal, write_parts

SETS = {"mt": ["MT-CO1", "MT-ND1"], "ribo": ["RPS6", "RPL13A"], "hb": ["HBB"]}


def scanpys_metrics(adata, **sets):
    adata = adata.copy()
    for name, genes in (SETS | sets).items():
        adata.var[name] = adata.var_names.isin(genes)
    return scanpy.pp.calculate_qc_metrics(adata, qc_vars=list(SETS | sets))


def outliers(metrics, samples, n_mads=5):
    def reach(values):
        return n_mads * scipy.stats.median_abs_deviation(values)

    by_sample = metrics.groupby(samples, observed=True)
    off = metrics - by_sample.transform("median")
    is_low, is_high = -off > by_sample.transform(reach), off > by_sample.transform(reach)
    is_dying = is_high["pct_counts_mt"] & (metrics["pct_counts_mt"] > 5)
    return is_low["log1p_total_counts"] | is_low["log1p_n_genes_by_counts"] | is_dying


@pytest.fixture(scope="module")
def study():
    return inputs.raw_study()


@pytest.fixture(scope="module")
def path(study, tmp_path_factory):
    return inputs.save(study, tmp_path_factory.mktemp("study") / "study.h5ad")


def test_the_metrics_are_scanpys(study, tmp_path):
    adata = study.copy()
    adata.X = adata.X.multiply(np.where(np.arange(600) % 7 == 0, 0.3, 1).astype("f4")).tocsr()
    adata.X.data[: adata.X.indptr[1]] = 0
    (tmp_path / "stress.txt").write_text("gene20\ngene21\nabsent\n")
    given = ("ig=^gene1.$", f"stress={tmp_path}/stress.txt", "chosen")
    run = commands.qc(
        write_parts([adata[:250], adata[250:]], tmp_path), tmp_path / "qc", ranks=2, qc_vars=given
    )
    sets = {
        "ig": [f"gene1{i}" for i in range(10)],
        "stress": ["gene20", "gene21"],
        "chosen": adata.var_names[adata.var["chosen"]],
    }
    for found, expected in zip([run.adata.obs, run.adata.var], scanpys_metrics(adata, **sets), strict=True):
        assert [name for name in found if name in expected] == list(expected)
        pd.testing.assert_frame_equal(found[list(expected)], expected, check_dtype=False, rtol=1e-5)
    assert run.adata.X is None
    assert run.adata.obs["outlier_reason"].iloc[0] == "no_counts"
    assert list(run.adata.var["outlier"]) == list(run.adata.var["n_cells_by_counts"] < 3)


def test_outliers_are_found_within_samples_and_limits(study, path, tmp_path):
    run = commands.qc(path, tmp_path / "qc", sample_key="batch", n_mads=2.5, min_genes=50, max_counts=5000)
    metrics = scanpys_metrics(study)[0]
    is_within = (metrics["n_genes_by_counts"] >= 50) & (metrics["total_counts"] <= 5000)
    expected = outliers(metrics[is_within], study.obs["batch"][is_within], 2.5).reindex(
        metrics.index, fill_value=True
    )
    obs = run.adata.obs
    assert list(obs["outlier"]) == list(expected) == list(obs["outlier_reason"].notna())
    assert list(obs["outlier_reason"][20:31]) == ["min_genes"] * 10 + ["max_counts"]
    samples = pd.read_csv(tmp_path / "qc/samples.csv", index_col="sample")
    assert (
        samples["outliers"].to_dict() == expected.groupby(study.obs["batch"], observed=True).sum().to_dict()
    )
    assert samples["high_mt"].sum() == (obs["outlier_reason"] == "high_mt").sum() > 0


@pytest.mark.parametrize(
    ("names", "column"),
    [
        (["mt-Co1", "Rps6", "Hbb-bs", "Mtor", "Rps6ka1", "Hbp1"], None),
        (["GRCh38_MT-CO1", "GRCh38_RPLP0", "mm10___Hba-a1", "MT1A", "RPS19BP1", "HBS1L"], None),
        (["ENSG00000198804.2", "ENSG00000137154", "ENSG00000244734", "ENSG00000198793", "a", "b"], None),
        (["ENSMUSG00000064351", "ENSMUSG00000028495", "ENSMUSG00000052305", "a", "b", "c"], "gene_ids"),
        (["MT.CO1", "RPS4Y1", "HBA2", "a", "b", "c"], "feature_name"),
    ],
)
def test_the_usual_sets_are_known(names, column, tmp_path):
    adata = inputs.small_atlas(20, 6)
    if column:
        adata.var[column] = names
    else:
        adata.var_names = names
    var = commands.qc(inputs.save(adata, tmp_path / "a.h5ad"), tmp_path / "qc", report=False).adata.var
    np.testing.assert_array_equal(var[["mt", "ribo", "hb"]], np.eye(6, 3))


def test_other_commands_take_the_metrics_with_no_run_of_qc(study, path, tmp_path):
    metrics = scanpys_metrics(study, ig=["gene10"])[0].assign(lane=study.obs["lane"])
    query = "pct_counts_mt < 1 and log1p_total_counts > 6 and lane != 2 or pct_counts_ig > 0.5"
    obs, _, _ = chosen(path, tmp_path, ranks=2, cells=query, qc_vars="ig=^gene10$")
    assert 10 < len(obs) < 500
    assert list(obs.index) == list(metrics.query(query).index)
    assert list(obs) == list(study.obs)
    run = commands.qc(path, tmp_path / "qc", sample_key="batch", min_genes=50)
    for options in [{"obs": run.path}, {"sample_key": "batch", "min_genes": 50}]:
        obs, _, _ = chosen(path, tmp_path, cells="not outlier", **options)
        assert list(obs.index) == list(run.adata.obs.query("not outlier").index)


def test_limits_and_patterns_are_scanpys_filters(study, path, tmp_path):
    expected = study.copy()
    scanpy.pp.filter_cells(expected, max_genes=230)
    scanpy.pp.filter_cells(expected, max_counts=500)
    scanpy.pp.filter_genes(expected, min_cells=40)
    for pattern, gone in [
        ("MT-*, RPS?", ["MT-CO1", "MT-ND1", "RPS6"]),
        ("^RP[LS]\\d+A?$", ["RPS6", "RPL13A"]),
    ]:
        obs, var, _ = chosen(
            path, tmp_path, max_genes=230, max_counts=500, min_cells=40, exclude_genes=pattern
        )
        assert list(obs.index) == list(expected.obs_names)
        assert list(var.index) == [name for name in expected.var_names if name not in gone]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cells": "pct_counts_mt < 5"}, "--qc-vars mt=FILE"),
        ({"cells": "pct_counts_ig < 5", "qc_vars": "ig=^IG"}, "has none of the data's genes"),
        ({"cells": "pct_counts_mito < 5"}, 'no column "pct_counts_mito"'),
        ({"exclude_genes": "^(MT"}, "not a regular expression"),
        ({"min_genes": 9, "max_genes": 5}, "--max-genes is 5"),
        ({"min_cells": 601}, "keeps no gene"),
    ],
)
def test_refusals(options, words, small, tmp_path):
    assert words in refusal(small, tmp_path, **options)


def test_two_nodes_give_the_same_table(hosts, path, tmp_path):
    runs = [
        commands.qc(path, tmp_path / str(i), ranks=ranks, sample_key="batch")
        for i, ranks in enumerate([1, (2, 1)])
    ]
    pd.testing.assert_frame_equal(runs[0].adata.obs, runs[1].adata.obs, check_exact=True)
    pd.testing.assert_frame_equal(runs[0].adata.var, runs[1].adata.var, check_exact=True)


def test_the_page_tells_what_a_limit_removes(study, tmp_path):
    adata = anndata.AnnData(study.X, study.obs.assign(name=np.resize(report.HOSTILE, 600)), study.var)
    run = commands.qc(inputs.save(adata, tmp_path / "a.h5ad"), tmp_path / "qc", sample_key="name")
    with report.chromium() as browser, report.opened(browser, run) as page:
        assert sorted(report.texts(page, ".qc .name")) == sorted(report.HOSTILE)
        page.get_by_label("n_genes_by_counts, at least").fill("200")
        condition = "not outlier and n_genes_by_counts >= 200"
        assert report.texts(page, "#samples .command") == [f'--cells "{condition}"']
        assert f"removes {600 - len(run.adata.obs.query(condition))} of 600 cells" in page.inner_text(
            "#samples .advice"
        )
