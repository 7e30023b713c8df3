"""Tables, lists, manifests and config files as spreadsheets and editors save them."""

import csv
import io

import pandas as pd
import pytest

from support import inputs
from support.choosing import chosen, refusal, write_parts
from support.inputs import save


def as_text(rows, delimiter=",", **how):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n"} | how).writerows(rows)
    return text.getvalue()


def titled(rows):
    padding = [""] * (len(rows[0]) - 1)
    return [["Exported from the lab's sheet", *padding], ["", *padding], *rows[:2], ["", *padding], *rows[2:]]


WAYS = {
    "clean": lambda rows: as_text(rows).encode(),
    "Excel in Europe": lambda rows: as_text(rows, ";", lineterminator="\r\n").encode("utf-8-sig"),
    "Unicode text": lambda rows: as_text(rows, "\t", lineterminator="\r\n").encode("utf-16"),
    "quotes": lambda rows: as_text(rows, quoting=csv.QUOTE_ALL).encode(),
    "a title and blank rows": lambda rows: as_text(titled(rows)).encode(),
    "stray spaces and cells": lambda rows: as_text(
        [[*(f" {cell} " for cell in row), ""] for row in rows], ";"
    ).encode(),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_typed_file_gives_the_clean_result(way, adata, tmp_path):
    write_parts([adata[:300], adata[300:]], tmp_path)
    labels = {name: "na\u00efve, T" if i % 3 else "B" for i, name in enumerate(adata.obs_names)}
    files = {
        "files": [["path"], ["part0.h5ad"], ["part1.h5ad"]],
        "obs": [["barcode", "label", "score"], *([name, label, 0.25] for name, label in labels.items())],
        "genes": [["gene"], ["gene7"], ["gene3"], ["gene12"]],
        "config": [
            ["option", "value"],
            ["obs", tmp_path / "obs"],
            ["gene-list", tmp_path / "genes"],
            ["cells", "label in ['na\u00efve, T'] and score < 0.3"],
        ],
    }
    for name, rows in files.items():
        (tmp_path / name).write_bytes(WAYS[way](rows))
    obs, var, said = chosen(f"@{tmp_path}/files", tmp_path, config=tmp_path / "config")
    assert list(obs.index) == [name for name, label in labels.items() if label != "B"]
    assert list(var.index) == ["gene3", "gene7", "gene12"]
    assert "not among" not in said


@pytest.mark.parametrize(
    "text",
    [
        "gene3, gene7,gene12",
        "gene3 gene7 gene12",
        "['gene3', 'gene7', 'gene12']",
        "Gene;Highly Variable\ngene3;1\ngene4;0\ngene7;1\ngene12;1",
        '"","x"\n"1","gene3"\n"2","gene7"\n"3","gene12"',
        "rank\tsymbol\tscore\n1\tgene3\t2.5\n2\tgene7\t2\n3\tgene12\t1",
        '"highly_variable"\n"gene3",TRUE\n"gene4",FALSE\n"gene7",TRUE\n"gene12",TRUE',
    ],
)
def test_lists_from_python_r_and_the_keyboard(text, small, tmp_path):
    (tmp_path / "list").write_text(text)
    _, var, said = chosen(small, tmp_path, gene_list=tmp_path / "list")
    assert list(var.index) == ["gene3", "gene7", "gene12"]
    assert all("no counts" in line for line in said.splitlines() if "warning" in line)


def test_names_that_became_dates_are_reported(tmp_path):
    adata = inputs.small_atlas()
    adata.var_names = ["MARCH1", "SEPT2", "DEC1", "7-Sep", *adata.var_names[4:]]
    (tmp_path / "list").write_text("1-Mar\ngene5\nDEC1\n02/09/2024\ngene6\n45352\nMar-01\ngene8\ngene9\n")
    _, var, said = chosen(save(adata, tmp_path / "data.h5ad"), tmp_path, gene_list=tmp_path / "list")
    assert list(var.index) == ["DEC1", "gene5", "gene6", "gene8", "gene9"]
    assert "into a date or a number: 1-Mar, 02/09/2024, 45352, Mar-01." in said
    assert "into a date or a number: 7-Sep." in said


def test_a_sheet_of_options_may_have_notes(adata, small, tmp_path):
    (tmp_path / "config").write_text(
        "My run\nSecond try\nValue;Option;Why\nlane == 2;--cells;the good lane\n"
    )
    assert len(chosen(small, tmp_path, config=tmp_path / "config")[0]) == (adata.obs["lane"] == 2).sum()


def test_a_sample_sheet_is_a_manifest(adata, tmp_path):
    (tmp_path / "my data").mkdir()
    write_parts([adata[:10], adata[10:30]], tmp_path / "my data")
    sheet = pd.DataFrame(
        {"sample": ["a", "b"], "file": ["my data\\part0.h5ad", tmp_path / "my data/part1.h5ad"]}
    )
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    assert len(chosen(f"@{tmp_path}/sheet.csv", tmp_path)[0]) == 30


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gone.h5ad\npart0.h5ad", 'line 1: "gone.h5ad": no such file'),
        ("part0.h5ad\n\nlost", "line 3"),
        ("# none", "lists no input"),
    ],
)
def test_a_manifest_never_drops_an_input_in_silence(text, words, adata, tmp_path):
    write_parts([adata], tmp_path)
    (tmp_path / "files").write_text(text)
    assert words in refusal(f"@{tmp_path}/files", tmp_path, ranks=2)
