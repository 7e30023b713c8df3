"""What the commands give back. Files are read when they are first asked for."""

import copy
import functools
import html
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import anndata
import numpy as np
import numpy.typing as npt
import pandas as pd

from ._counts import in_memory
from ._options import PathLike, path_word
from ._scvi import add_split, history_tables, load_in_scvi
from .errors import InputError

Folder = TypeVar("Folder", bound="_Folder")


def read_table(path: Path, texts: list[str]) -> pd.DataFrame:
    """A CSV file of the program's, indexed by the first of its columns of text."""
    # A converter keeps a gene called NA, and a group called 01, as they are.
    table = pd.read_csv(path, converters=dict.fromkeys(texts, str))
    for name in table.columns.intersection(texts):
        # The file has an apostrophe before a name that a spreadsheet would run as a formula.
        table[name] = table[name].str.replace(r"^'(?=[' \n]*[-=+@\t\r])", "", regex=True)
    return table.set_index(texts[0])


class Embedding:
    """The h5ad file that `embed` wrote."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path_word(path))

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    @property
    def _cells_file(self) -> Path:
        return self.path

    @functools.cached_property
    def adata(self) -> anndata.AnnData:
        """The chosen cells in the order of the input: their obs, the model's genes, and obsm."""
        return anndata.read_h5ad(self._cells_file)

    @property
    def obs(self) -> pd.DataFrame:
        """The cells' columns. A scANVI model adds `predicted_label` and `confidence`."""
        return in_memory(self.adata.obs)

    @property
    def latent(self) -> npt.NDArray[np.float32]:
        """The latent means, [cells, n_latent], as from scvi-tools' `get_latent_representation`."""
        for key in ("X_scANVI", "X_scVI", "X_totalVI"):
            if key in self.adata.obsm:
                return np.asarray(self.adata.obsm[key])
        raise InputError("The means of groups have no latent. They are in .adata.X; or leave out groupby.")

    @property
    def probabilities(self) -> pd.DataFrame:
        """scANVI's probability of each label in each cell, as from its `predict(soft=True)`."""
        if "probabilities" not in self.adata.obsm:
            raise InputError("There are no probabilities here. They come from a scANVI model.")
        labels = self.obs["predicted_label"].cat.categories
        return pd.DataFrame(np.asarray(self.adata.obsm["probabilities"]), self.obs.index, labels)

    def _proteins(self, key: str) -> pd.DataFrame:
        if key not in self.adata.obsm:
            raise InputError(f"There is no {key} here. It comes from embed, with a totalVI model.")
        return pd.DataFrame(np.asarray(self.adata.obsm[key]), self.obs.index, self.adata.uns["protein_names"])

    @property
    def denoised_protein(self) -> pd.DataFrame:
        """totalVI's proteins without their background, and imputed where they were not measured."""
        return self._proteins("denoised_protein")

    @property
    def protein_foreground_probability(self) -> pd.DataFrame:
        """Each protein's chance of being above the background in each cell."""
        return self._proteins("protein_foreground_probability")


def _report_frame(folder: Path) -> str | None:
    """A notebook shows this. The page's script runs in a sandbox, apart from the notebook's."""
    if not (folder / "report.html").is_file():
        return None
    page = html.escape((folder / "report.html").read_text(encoding="utf-8"))
    style = "width: 100%; height: 720px; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


class _Folder(Embedding):
    """A finished command's folder."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        if not (self.path / "run.json").is_file():
            raise InputError(f"{self.path} has no run.json. Give the folder of a finished run.")

    @property
    def _cells_file(self) -> Path:
        return self.path / "latent.h5ad"

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """The run's options, sizes, times and versions, from run.json."""
        return dict(json.loads((self.path / "run.json").read_text(encoding="utf-8")))

    def _repr_html_(self) -> str | None:
        return _report_frame(self.path)

    def save(self: Folder, path: PathLike) -> Folder:
        """Copies the run to a new folder. One made without `out` lasts only as long as this object."""
        if Path(path_word(path)).exists():
            raise InputError(f"{path_word(path)} is already there. Give a new folder.")
        return type(self)(shutil.copytree(self.path, path_word(path)))


class Run(_Folder):
    """The folder that `train`, `annotate` or `map` wrote, here or in a shell. It serves as a model."""

    @functools.cached_property
    def history(self) -> pd.DataFrame:
        """A row for each epoch, with the losses under scvi-tools' names."""
        return pd.read_csv(self.path / "history.csv", index_col="epoch")

    def to_scvi(self, adata: anndata.AnnData, **load_options: Any) -> Any:
        """The model in its class of `scvi.model`, on a copy of `adata`'s counts at the model's genes.

        It has the run's `history`, and as `train_indices` and `validation_indices` the places in `adata` of
        the run's cells. Keywords, such as `accelerator`, go to scvi-tools' `load`.
        """
        model = load_in_scvi(self.path, self.summary, self.obs, adata, load_options)
        model.history_ = history_tables(self.history)
        add_split(model, self.obs["split"])
        return model


class Runs(Mapping[str, Run]):
    """The folder that `train_many` wrote: its finished runs, by their names."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path_word(path))
        if not (self.path / "runs.csv").is_file():
            raise InputError(f"{self.path} has no runs.csv. Give the folder of a sweep.")
        self.table = read_table(self.path / "runs.csv", ["run", "part", "error"])
        """A row for each model, with its options, its status and its validation ELBO."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Runs({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return self.table.to_html()

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.index[self.table["status"] == "finished"])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Run:
        if self.table["status"][name] != "finished":
            raise KeyError(name)
        return Run(self.path / name)


class Comparison:
    """The folder that `compare` wrote."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path_word(path))
        self.scores = read_table(self.path / "scores.csv", ["run"])
        """A row for each run and for the baseline, and a column for each score."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Comparison({str(self.path)!r})"

    def _repr_html_(self) -> str | None:
        return _report_frame(self.path)


class Doublets(_Folder):
    """The folder that `doublets` wrote. Its `obs` has `doublet_score` and `predicted_doublet`."""

    @functools.cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each sample, with its cells and its rate of doublets."""
        return read_table(self.path / "samples.csv", ["sample"])


class Quality(_Folder):
    """The folder that `qc` wrote. Its `obs` and `var` have scanpy's metrics, and `outlier`."""

    @property
    def _cells_file(self) -> Path:
        return self.path / "qc.h5ad"

    @property
    def var(self) -> pd.DataFrame:
        """The genes' metrics."""
        return in_memory(self.adata.var)

    @functools.cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each sample, with its medians, its limits, and its outliers by reason."""
        return read_table(self.path / "samples.csv", ["sample"])


class Atlas(_Folder):
    """The folder that `atlas` wrote. Its `adata` is that of the clusters, with no counts.

    The counts are in atlas.h5ad there, for `anndata.read_h5ad`.
    """

    @property
    def _cells_file(self) -> Path:
        return self.path / "clusters/latent.h5ad"

    @functools.cached_property
    def markers(self) -> pd.DataFrame:
        """Every gene's test in every cluster."""
        return read_table(self.path / "markers.csv", ["group", "names"]).reset_index()

    @property
    def qc(self) -> Quality:
        """The metrics of all cells, with those that were left out."""
        return Quality(self.path / "qc")

    @property
    def model(self) -> Run:
        """The scVI model."""
        return Run(self.path / "model")


class Clusters(_Folder):
    """The folder that `cluster` wrote. Its `adata` is ready for scanpy's plots and PAGA."""

    @property
    def latent(self) -> npt.NDArray[np.float32]:
        """The embedding in which the neighbours were found."""
        return np.asarray(self.adata.obsm[self.summary["use_rep"]])

    @property
    def umap(self) -> npt.NDArray[np.float32]:
        """Each cell's place, [cells, 2]."""
        if "X_umap" not in self.adata.obsm:
            raise InputError("These clusters have no UMAP. Cluster again without umap=False.")
        return np.asarray(self.adata.obsm["X_umap"])

    def add_to(self, adata: anndata.AnnData) -> None:
        """Leaves in `adata` what scanpy's `pp.neighbors`, `tl.leiden` and `tl.umap` would have left."""
        own = self.adata
        if not np.array_equal(adata.obs_names, own.obs_names):
            raise InputError(
                f"The AnnData's {adata.n_obs:,} cells are not the {own.n_obs:,} that were clustered, in "
                "their order. Give adata[clusters.obs.index].copy()."
            )
        keys = [clustering["key"] for clustering in self.summary["clusterings"]]
        for key in keys:
            adata.obs[key] = self.obs[key].array.copy()
            # Those were the colours of other clusters.
            adata.uns.pop(f"{key}_colors", None)
        for key in ("distances", "connectivities"):
            adata.obsp[key] = own.obsp[key].copy()
        for key in ("neighbors", *keys, *(["umap"] if "umap" in own.uns else [])):
            adata.uns[key] = copy.deepcopy(own.uns[key])
        if "umap" in own.uns:
            adata.obsm["X_umap"] = self.umap.copy()
        # scanpy's other tools look for the embedding that uns["neighbors"] names.
        if self.summary["use_rep"] not in adata.obsm:
            adata.obsm[self.summary["use_rep"]] = self.latent.copy()
