"""Sample sheets, tables that join on a column, and masks, against pandas."""

import numpy as np
import pandas as pd
import pytest

import syncyte
from support import commands, inputs, program
from support.choosing import chosen, refusal, write_parts


def values(column):
    return list(column.astype(object).where(column.notna(), None))


@pytest.mark.parametrize(
    ("how", "title"), [({}, ""), ({"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}, "Our samples\n")]
)
def test_a_sheets_columns_become_obs(how, title, adata, tmp_path):
    parts = [adata[:100].copy(), adata[100:300].copy(), adata[300:].copy()]
    del parts[1].obs["species"]
    sheet = pd.DataFrame(
        {
            "donor": ["007", "P 2", "P10"],
            "path": [path.name for path in write_parts(parts, tmp_path)],
            "weight": [70.5, None, 81.0],
            "treated": [True, False, True],
            "species": ["cat", "mouse", "dog"],
            "source": ["blood", "blood", "marrow, left"],
        }
    )
    (tmp_path / "sheet.csv").write_text(
        title + sheet.to_csv(index=False, **how), encoding=how.get("encoding")
    )
    obs, _, said = chosen(f"@{tmp_path}/sheet.csv", tmp_path, ranks=2, batch_key="donor")
    expected = sheet.loc[np.repeat([0, 1, 2], [100, 200, 300])]
    for ours, theirs in [
        ("donor", "donor"),
        ("weight", "weight"),
        ("treated", "treated"),
        ("source_sheet", "source"),
    ]:
        assert values(obs[ours]) == values(expected[theirs])
    assert (obs["donor"].dtype, obs["treated"].dtype) == ("category", bool)
    assert list(obs["species"]) == ["human"] * 100 + ["mouse"] * 200 + ["human"] * 300
    assert "path" not in obs
    assert ("taken as a heading" in said) == bool(title)


@pytest.mark.parametrize(
    ("text", "words"),
    [("a,part0.h5ad\n", "has no header"), ("donor,path\na,part0.h5ad,x\n", "more fields than the header")],
)
def test_a_sheets_columns_are_never_dropped_in_silence(text, words, adata, tmp_path):
    write_parts([adata], tmp_path)
    (tmp_path / "sheet.csv").write_text(text)
    assert words in chosen(f"@{tmp_path}/sheet.csv", tmp_path)[2]


def test_a_row_of_units_is_not_a_sheets_header(adata, tmp_path):
    write_parts([adata], tmp_path)
    (tmp_path / "sheet.csv").write_text("patient,weight,path\n,kg,\nP1,71.5,part0.h5ad\n")
    obs, _, said = chosen(f"@{tmp_path}/sheet.csv", tmp_path)
    assert (set(obs["patient"]), set(obs["weight"])) == ({"P1"}, {71.5})
    assert 'line 2: ",kg," is no input' in said


@pytest.mark.parametrize("index", [False, True])
def test_tables_join_on_columns_in_turn(index, adata, tmp_path):
    """The cells' names are also those of the rows, and of the lanes."""
    adata.obs_names = np.arange(600).astype(str)
    lanes = pd.DataFrame(
        {"lane": [33.0, 2.0, 5.0], "site": ["north", "south", "east"], "age": [1.5, 2.5, 3.5]}
    )
    sites = pd.DataFrame({"site": ["south", "north"], "altitude": [10, 900]})
    for name, table in [("lanes", lanes), ("sites", sites)]:
        table.to_csv(tmp_path / name, index=index)
    data = inputs.save(adata, tmp_path / "a.h5ad")
    tables = (tmp_path / "lanes", tmp_path / "sites")
    obs, _, said = chosen(data, tmp_path, ranks=2, obs=tables)
    expected = adata.obs[["lane"]].merge(lanes.astype({"lane": int}), how="left").merge(sites, how="left")
    assert (values(obs["site"]), values(obs["altitude"])) == (
        values(expected["site"]),
        values(expected["altitude"]),
    )
    assert list(obs["age"]) == list(np.where(expected["age"].isna(), adata.obs["age"], expected["age"]))
    assert list(obs["lane"]) == list(adata.obs["lane"])
    assert "has no row for 10, and its rows for 5" in said
    listed, _, _ = chosen(data, tmp_path, obs=tables, listed_only=True)
    assert list(listed.index) == list(adata.obs_names[adata.obs["lane"] != 10])
    assert listed["altitude"].dtype == np.int64


def test_a_table_of_samples_joins_on_the_inputs_names(adata, tmp_path):
    (tmp_path / "table").write_text("sample,day\npart1,7\npart0,0\n")
    obs, _, _ = chosen(write_parts([adata[:10], adata[10:30]], tmp_path), tmp_path, obs=tmp_path / "table")
    assert list(obs["day"]) == [0] * 10 + [7] * 20


@pytest.mark.parametrize(
    ("text", "option", "words"),
    [
        ("batch,x\na,1\na,2\n", "obs", 'has "a" twice under "batch"'),
        ("batch,x\nA,1\nB,2\n", "obs", 'none of the values of "batch"'),
        ("Batch,x\na,1\nb,2\n", "obs", "is headed as the column of obs"),
        ("True\n" * 599, "cells", "has 599 values, and the data has 600 cells"),
        ("True\n" * 601, "cells", "has 601 values"),
        ("cell1,True\n" * 600, "cells", "the data's order"),
        ("True\nmaybe\n", "cells", 'line 2 has "maybe"'),
    ],
    ids=range(7),
)
def test_refusals(text, option, words, small, tmp_path):
    (tmp_path / "table").write_text(text)
    assert words in refusal(small, tmp_path, **{option: f"{'@' * (option == 'cells')}{tmp_path}/table"})


def test_pseudobulk_keeps_constant_columns_and_python_takes_frames_and_masks(adata, small):
    donors = pd.DataFrame(
        {"sex": ["f", None, "m"], "years": [31, 52, 47]}, pd.Index(["a", "b", "c"], name="batch")
    )
    score = pd.Series(np.arange(600.0), adata.obs_names, name="score")[::-1]
    mask = adata.obs["age"] > 0
    for data, cells in [(small, mask), (adata, mask.to_numpy())]:
        sums = syncyte.pseudobulk(data, groupby=["batch", "cell_type"], obs=[donors, score], cells=cells)
        assert list(sums.obs) == ["batch", "cell_type", "species", "sex", "years", "n_cells"]
        for name in donors:
            assert values(sums.obs[name]) == values(donors.loc[sums.obs["batch"], name])
        assert sums.X.sum() == adata.X[mask.to_numpy()].sum()
    with pytest.raises(syncyte.InputError, match="the data's order"):
        syncyte.pseudobulk(small, groupby="batch", cells=mask[::-1])


def test_de_within_is_de_on_each_part(small, tmp_path):
    run = program.train(small, tmp_path / "run", max_epochs=3, threads=1, report=False)
    options = {"groupby": "sick", "group1": "True", "n_samples_overall": 2000}
    table = commands.de(run, small, tmp_path / "all.csv", ranks=2, within="cell_type", **options)
    assert table.groupby("within").size().tolist() == [70] * 4
    alone = commands.de(run, small, tmp_path / "one.csv", cells="cell_type == 'type 2'", **options)
    within = table[table["within"] == "type 2"].loc[alone.index]
    counted = [name for name in alone if name.startswith(("raw_", "non_zeros"))]
    pd.testing.assert_frame_equal(within[counted], alone[counted])
    np.testing.assert_allclose(within[["scale1", "scale2"]], alone[["scale1", "scale2"]], rtol=0.05)
