"""The labelled data and the models on which schedules are compared."""

import anndata

from bench import common
from support import inputs

# The fast schedule's constants were chosen on the first two and on simulated cells. The others confirm them.
REAL = {
    "pbmc": "ding2020_pbmc",
    "aml": "vangalen2019_aml",
    "sorted": "zheng2017_pbmc_sorted",
    "lines": "tian2019_mixology",
    "cite": "cite_pbmc_3batches",
}
HIERARCHY = {"genes": 1000, "cell_types": 100, "lineages": 5, "rarest_share": 0.0005}
SETS = [*REAL, "simulated"]
MODELS = {
    "default": {"batch_key": "batch"},
    "brain": common.REAL_MODEL,
    "reference": {"batch_key": "batch", "gene_likelihood": "nb", "n_layers": 2, "n_latent": 30}
    | inputs.REFERENCE,
}


def data(name):
    if name == "simulated":
        return common.simulated(cells=200_000, **HIERARCHY)
    if name == "atlas":
        return common.simulated(cells=2_000_000, **HIERARCHY)
    if name == "aml-all":
        return inputs.real(REAL["aml"] + ".h5ad")
    if name != "lines":
        return common.real(REAL[name])
    # The genes that a plate lacks were filled with zeros, which would set the plates apart.
    common.prepare_folder()
    path = common.WORK / "lines.h5ad"
    if not path.exists():
        adata = anndata.read_h5ad(inputs.real(REAL[name] + ".h5ad"))
        inputs.at_2000_genes(inputs.save(adata[:, adata.var["in_all_batches"]].copy(), path), path)
    return path


def model(name, kind):
    has_libraries = name in ("simulated", "atlas")
    return inputs.BRAIN if kind == "brain" and has_libraries else MODELS[kind]
