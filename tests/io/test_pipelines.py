"""Tables and Matrix Market folders as pipelines write them. Each must be the data of an h5ad file."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from support import formats, inputs, program

RNG = np.random.default_rng(0)
CELLS = ["".join(RNG.choice(list("ACGT"), 16)) for _ in range(30)]
IDS = [f"ENSG{i:011}" for i in range(20)]
SYMBOLS = ["GC", "HLA-A", "ACTB", *(f"RPL{i}" for i in range(17))]
COUNTS = RNG.poisson(4, (30, 20)) + np.eye(30, 20, dtype=int)


def sums_by_cell(data, folder, *options):
    """What the program reads, as cells by genes; and what it says."""
    obs = folder / "each.obs"
    pd.DataFrame({"each": CELLS}, index=CELLS).to_csv(obs)
    words = ["pseudobulk", data, "--obs", obs, "--groupby=each", "--overwrite", "--out", folder / "sums.h5ad"]
    result = program.run(*words, *options)
    return anndata.read_h5ad(folder / "sums.h5ad").to_df().loc[CELLS], result.stdout + result.stderr


def assert_read(data, folder, *options, genes=IDS, counts=COUNTS):
    found, said = sums_by_cell(data, folder, *options)
    assert list(found.columns) == list(genes)
    np.testing.assert_array_equal(found, counts)
    return said


def by_gene(index=IDS, **before):
    return pd.concat([pd.DataFrame(before, index), pd.DataFrame(COUNTS.T, index, CELLS)], axis=1)


def with_rows(table, *names):
    return pd.concat([table, pd.DataFrame(77, names, table.columns)])


POSITIONS = np.arange(20) * 100
TABLES = {
    "featureCounts": by_gene(Chr="1;1", Start="1;9", End="4;20", Strand="+;+", Length=POSITIONS),
    "one exon each": by_gene(Chr=[1] * 19 + ["X"], Start=POSITIONS, End=POSITIONS + 9, Strand="+", Length=9),
    "a score among the names": by_gene(score=POSITIONS, what=SYMBOLS),
    "a length at the end": by_gene().assign(gene_length=POSITIONS, Total=COUNTS.sum(0)),
    "HTSeq": with_rows(by_gene(), "__no_feature", "__ambiguous", "__alignment_not_unique"),
    "STAR": with_rows(by_gene()[:0], "N_unmapped", "N_noFeature").pipe(
        lambda top: pd.concat([top, by_gene()])
    ),
    "HTSeq through R, by cell": with_rows(by_gene(), "X__no_feature", "X__too_low_aQual").T,
    "rows that describe cells": pd.concat(
        [pd.DataFrame("T", ["Cell type"], CELLS), with_rows(by_gene(), "nUMI")]
    ),
    "columns that describe cells": by_gene().T.assign(nCount_RNA=9, cluster=np.arange(30) % 3),
}


@pytest.mark.parametrize("name", TABLES)
def test_descriptions_and_tallies_are_not_counts(name, tmp_path):
    TABLES[name].to_csv(tmp_path / "table", sep="\t")
    said = assert_read(tmp_path / "table", tmp_path)
    assert "are not counts" in said or "are left out" in said


def test_numbers_may_name_genes_and_so_may_gc(tmp_path):
    by_gene(index=POSITIONS + 7, Symbol=SYMBOLS).to_csv(tmp_path / "table", index_label="GeneID")
    assert_read(tmp_path / "table", tmp_path, "--gene-key=Symbol", genes=SYMBOLS)
    by_gene(SYMBOLS).T.to_csv(tmp_path / "table")
    assert_read(tmp_path / "table", tmp_path, genes=SYMBOLS)


def test_a_sum_under_any_name_and_a_table_with_no_header_are_refused(tmp_path):
    by_gene().assign(zusammen=COUNTS.sum(0)).to_csv(tmp_path / "table")
    assert '"zusammen" is the sum of all the others' in program.refusal("inspect", tmp_path / "table")
    by_gene().iloc[:, :1].to_csv(tmp_path / "table", header=False)
    assert "Add a first row" in program.refusal("inspect", tmp_path / "table")


@pytest.mark.parametrize("columns", [["gene", "cell", "count"], ["cell", "gene", "count"]])
def test_a_long_table(columns, tmp_path):
    table = by_gene().rename_axis(index="gene", columns="cell").stack().rename("count").reset_index()
    table.query("count > 0")[columns].to_csv(tmp_path / "table", index=columns[0] == "cell")
    assert_read(tmp_path / "table", tmp_path)
    for broken, words in [
        (table.assign(reads=3), "looks like a long table"),
        (table.drop(columns="cell"), "looks like a long table"),
        (table.assign(cell=table["cell"].mask(table.index == 99)), "a name is missing on line 101"),
    ]:
        broken.to_csv(tmp_path / "table", index=False)
        assert words in program.refusal("inspect", tmp_path / "table")


def market(folder, matrix, counts=COUNTS, **lists):
    """A list is names, a table without a header, or a DataFrame with one."""
    (folder / matrix).parent.mkdir(exist_ok=True, parents=True)
    scipy.io.mmwrite(folder / matrix, scipy.sparse.coo_matrix(counts), symmetry="general")
    for name, rows in lists.items():
        has_header = isinstance(rows, pd.DataFrame)
        pd.DataFrame(rows).to_csv(
            (folder / matrix).with_name(name),
            sep="," if name.endswith(".csv") else "\t",
            header=has_header,
            index=has_header and list(rows) == ["x"],
        )
    return folder / matrix


FOLDERS = {
    "GEO": ("count_matrix_sparse.mtx", {"count_matrix_barcodes.tsv": CELLS, "count_matrix_genes.tsv": IDS}),
    "kb": (
        "cells_x_genes.total.mtx",
        {
            "cells_x_genes.barcodes.txt": CELLS,
            "cells_x_genes.genes.txt": IDS,
            "cells_x_genes.genes.names.txt": SYMBOLS,
        },
    ),
    "alevin": ("alevin/quants_mat.mtx", {"quants_mat_rows.txt": CELLS, "quants_mat_cols.txt": IDS}),
    "R": ("counts.mtx", {"cells.csv": pd.DataFrame({"x": CELLS}), "genes.csv": pd.DataFrame({"x": IDS})}),
    "biotypes": ("matrix.mtx", {"barcodes.tsv": CELLS, "features.tsv": [[id, id, "lncRNA"] for id in IDS]}),
    "no symbols": (
        "matrix.mtx",
        {"barcodes.tsv": CELLS, "features.tsv": [[id, "Gene Expression"] for id in IDS]},
    ),
}


@pytest.mark.parametrize("genes_in_rows", [False, True])
@pytest.mark.parametrize("name", FOLDERS)
def test_the_lists_that_fit_are_found(name, genes_in_rows, tmp_path):
    matrix, lists = FOLDERS[name]
    if genes_in_rows and name == "alevin":  # as the Expression Atlas has them
        matrix, lists = "E-1.counts.mtx", {"E-1.counts.mtx_rows": IDS, "E-1.counts.mtx_cols": CELLS}
    market(tmp_path / "data", matrix, COUNTS.T if genes_in_rows else COUNTS, **lists)
    assert_read(tmp_path / "data", tmp_path)
    if name == "kb":
        assert_read(tmp_path / "data", tmp_path, "--gene-key=gene_symbols", genes=SYMBOLS)


def test_lists_with_headers_give_their_columns(tmp_path):
    """As Parse Biosciences' pipeline writes them."""
    cells = pd.DataFrame({"bc_wells": CELLS, "sample": ["a", "b"] * 15, "tscp_count": COUNTS.sum(1)})
    genes = pd.DataFrame({"gene_id": IDS, "gene_name": SYMBOLS, "genome": ["hg38"] * 12 + ["mm10"] * 8})
    data = market(tmp_path, "count_matrix.mtx", **{"cell_metadata.csv": cells, "all_genes.csv": genes})
    assert_read(data, tmp_path, "--genome=hg38", genes=SYMBOLS[:12], counts=COUNTS[:, :12])
    assert program.inspect(data, cells="sample == 'a'")["total_counts"] == COUNTS[::2].sum()


def test_a_list_is_never_another_sample_s_nor_shifted_by_one(tmp_path):
    market(tmp_path, "wild_counts.mtx", **{"wild_cells.tsv": CELLS, "GSE9_genes.tsv": IDS})
    assert_read(tmp_path / "wild_counts.mtx", tmp_path)
    other = market(tmp_path, "mutant_counts.mtx")
    assert "nor another list of cells" in program.refusal("inspect", other)
    market(tmp_path, other.name, **{"mutant_cells.tsv": ["T" * 16, *CELLS]})
    assert "mutant_cells.tsv has 31 names" in program.refusal("inspect", other)
    market(
        tmp_path,
        other.name,
        **{"mutant_cells.tsv": CELLS, "mutant_barcodes.list.tsv": CELLS, "mutant_obs.tsv": CELLS},
    )
    assert "both mutant_cells.tsv and mutant_obs.tsv fit" in program.refusal("inspect", other)


def test_spliced_and_unspliced_counts_are_one_gene(tmp_path):
    genes = ["HLA", *SYMBOLS[1:]]  # so that HLA-A is a gene, and also the ambiguous counts of another
    states = [COUNTS, COUNTS[::-1], COUNTS // 2]
    lists = {
        "quants_mat_rows.txt": CELLS,
        "quants_mat_cols.txt": [g + end for end in ["", "-U", "-A"] for g in genes],
    }
    data = market(tmp_path, "quants_mat.mtx", np.hstack(states), **lists)
    assert_read(data, tmp_path, genes=genes, counts=sum(states))
    for layer, counts in zip(["spliced", "unspliced", "ambiguous"], states, strict=True):
        assert_read(data, tmp_path, f"--layer={layer}", genes=genes, counts=counts)


def test_features_of_no_type_are_genes(tmp_path):
    """As CellBender leaves them."""
    adata = inputs.small_atlas()
    path = formats.tenx_v3(adata, tmp_path / "data.h5")
    formats.replace(path, "matrix/features/feature_type", lambda types: formats.fixed(["NA"] * len(types)))
    assert program.inspect(path)["genes"] == adata.n_vars + 4
    with h5py.File(tmp_path / "molecule_info.h5", "w") as file:
        file.update(dict.fromkeys(["barcode_idx", "gem_group", "umi", "count"], (0, 1)))
    assert "filtered_feature_bc_matrix.h5" in program.refusal("inspect", tmp_path / "molecule_info.h5")


def test_a_genome_is_matched_by_prefix(tmp_path):
    ids = [f"GRCh38____{id}" for id in [*IDS[:7], "CAR_T1"]] + [f"dmel______FBgn{i}" for i in range(7)]
    ids += [f"GRCh38_v2_{id}" for id in IDS[:5]]
    data = market(tmp_path, "matrix.mtx", **{"barcodes.tsv": CELLS, "features.tsv": ids})
    for genome, kept in {"GRCh38": slice(8), "dmel": slice(8, 15), "GRCh38_v2": slice(15, 20)}.items():
        assert_read(data, tmp_path, f"--genome={genome}", genes=ids[kept], counts=COUNTS[:, kept])
    assert "It has GRCh38, GRCh38_v2, dmel." in program.refusal("inspect", data, "--genome=mm10")

    market(tmp_path, "matrix.mtx", **{"features.tsv": IDS})
    assert "warning" not in assert_read(data, tmp_path, "--genome=GRCh38-2020-A")
    assert "all of the human" in program.refusal("inspect", data, "--genome=mm10")
    assert "--genome keeps them all" in assert_read(data, tmp_path, "--genome=mine")


@pytest.mark.parametrize(("encoding", "word"), [("cp932", "表ポ細胞"), ("gbk", "联通"), ("utf-16-le", "é")])
def test_an_encoding(encoding, word, tmp_path):
    """The first has the bytes of a backslash and a bar. Letters fall across the reader's blocks."""
    genes = [f"{word * 2000}{i}" for i in range(20)]
    by_gene(genes).to_csv(tmp_path / "table", encoding=encoding)
    (tmp_path / "list").write_text("\n".join(genes[3:]), encoding)
    options = [f"--encoding={encoding.replace('-le', 'le')}", "--gene-list", tmp_path / "list"]
    program.run("pack", tmp_path / "table", *options, "--out", tmp_path / "pack")
    assert_read(tmp_path / "pack", tmp_path, genes=genes[3:], counts=COUNTS[:, 3:])


def test_windows_1252_says_so_and_a_wrong_encoding_is_refused(tmp_path):
    genes = [*IDS[:-1], "Größe"]
    by_gene(genes).to_csv(tmp_path / "table", encoding="cp1252")
    assert "line 21 is not UTF-8, and is taken as Windows-1252" in assert_read(
        tmp_path / "table", tmp_path, genes=genes
    )
    assert "line 21 is not text in ascii" in program.refusal(
        "inspect", tmp_path / "table", "--encoding=ascii"
    )
    assert "not an encoding" in program.refusal("inspect", tmp_path / "table", "--encoding=japanese")


REPORTED = inputs.REAL_DATA.parent / "reported"


@pytest.mark.skipif(not REPORTED.exists(), reason="the reported inputs are absent from beside the real data")
def test_the_reported_inputs():
    counts = anndata.read_h5ad(REPORTED / "minified_data/full.h5ad").X
    patterns = [
        "cellbender*/*",
        "featurecounts*/*",
        "htseq*/*",
        "mtx*/geo",
        "mtx*/kb/*total.mtx",
        "numeric_ids*/*",
        "parse*/*",
        "umi*/*",
    ]
    for path in [next(REPORTED.glob(pattern)) for pattern in patterns]:
        facts = program.inspect(path)
        assert (facts["cells"], facts["genes"], facts["total_counts"]) == (*counts.shape, counts.sum()), path
