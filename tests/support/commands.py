"""The commands besides `train`, as functions that return what they wrote."""

from pathlib import Path

import anndata
import pandas as pd

from support import program


def _run(command, inputs, out, ranks, options):
    flat = [item for each in inputs for item in (each if isinstance(each, list) else [each])]
    words = [getattr(each, "path", each) for each in flat]
    return program.run(command, *words, *program.flags(out=out, **options), ranks=ranks, timeout=3600)


def embed(model, data, out, ranks=1, **options):
    result = _run("embed", [model, data], out, ranks, options)
    adata = anndata.read_h5ad(out)
    adata.uns["said"] = result.stdout + result.stderr
    return adata


def pseudobulk(data, out, ranks=1, **options):
    _run("pseudobulk", [data], out, ranks, options)
    return anndata.read_h5ad(out)


def de(model, data, out, ranks=1, **options):
    _run("de", [model, data], out, ranks, options)
    return pd.read_csv(out, index_col="gene")


def markers(data, out, ranks=1, **options):
    _run("markers", [data], out, ranks, options | {"overwrite": True})
    return pd.read_csv(out, dtype={"group": str, "names": str, "within": str})


def qc(data, out, ranks=1, **options):
    result = _run("qc", [data], out, ranks, options | {"overwrite": True})
    run = program.Run(Path(out), result.stdout, result.stderr)
    run.adata = anndata.read_h5ad(out / "qc.h5ad")
    return run


def export(data, out, ranks=1, **options):
    _run("export", [data], out, ranks, options)
    return out


def atlas(data, out, ranks=1, **options):
    result = _run("atlas", [data], out, ranks, options)
    return program.Run(Path(out), result.stdout, result.stderr)


def annotate(model, data, out, ranks=1, **options):
    result = _run("annotate", [model, data], out, ranks, options)
    return program.Run(Path(out), result.stdout, result.stderr)


def cluster(latent, out, ranks=1, **options):
    result = _run("cluster", [latent], out, ranks, options)
    return program.Run(Path(out), result.stdout, result.stderr)


def doublets(model, data, out, ranks=1, **options):
    result = _run("doublets", [model, data], out, ranks, options)
    return program.Run(Path(out), result.stdout, result.stderr)


def map_query(model, data, out, ranks=1, **options):
    result = _run("map", [model, data], out, ranks, options)
    return program.Run(Path(out), result.stdout, result.stderr)
