"""From raw counts to a picture of the cells: python cells_to_umap.py atlas.h5ad BATCH_KEY picture.png"""

import sys

import scanpy

import syncyte

source, batch_key, picture = sys.argv[1:]
adata = scanpy.read_h5ad(source)

run = syncyte.train(adata, batch_key=batch_key, n_layers=2, ranks=2)
adata.obsm["X_scVI"] = run.latent

syncyte.cluster(run).add_to(adata)
scanpy.pl.umap(adata, color=batch_key, return_fig=True).savefig(picture, bbox_inches="tight")
