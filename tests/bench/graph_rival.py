"""One rival's neighbours, Leiden and UMAP, from a latent in memory: graph_rival.py TOOL LATENT OUT SEED...

Each takes 15 neighbours, a min_dist of 0.5, at most 200 epochs on large data, and all the cores that it can
use. It first runs on a few cells, so that compiling is not timed. The last line has the seconds of the last
seed, and the folder OUT the results of each.
"""

import json
import os
import sys
import time

import h5py
import numpy as np

CORES = len(os.sched_getaffinity(0))


def scanpy(latent, seed, lap):
    import scanpy as sc

    sc.settings.n_jobs = CORES
    adata = sc.AnnData(np.empty((len(latent), 0)), obsm={"latent": latent})
    sc.pp.neighbors(adata, use_rep="latent", random_state=seed)
    lap("neighbours")
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2, random_state=seed)
    lap("leiden")
    sc.tl.umap(adata, random_state=seed)
    lap("umap")
    nearest = adata.obsp["distances"].indices.reshape(len(latent), -1)
    return {"nearest": nearest, "clusters": adata.obs["leiden"].cat.codes, "layout": adata.obsm["X_umap"]}


def scranpy(latent, seed, lap):
    """It runs the three steps side by side."""
    import scranpy

    scranpy.run_all_neighbor_steps(
        np.asfortranarray(latent.T, float),
        run_umap_options={"min_dist": 0.5, "num_epochs": 200, "optimize_seed": seed},
        run_tsne_options=None,
        cluster_graph_options={"method": "leiden"},
        num_threads=CORES,
    )
    lap("together")
    return {}


def cytearc(latent, seed, lap):
    """The functions that its pipeline calls, without the reading and writing of its store between them."""
    from cytearc.clustering.leiden import leiden_membership
    from cytearc.embeddings import initialization, umap
    from cytearc.neighbors import graph, index
    from scipy import sparse
    from sklearn.cluster import MiniBatchKMeans

    n, width = latent.shape
    search = index.instantiate_knn_index("l2", width, n, 50, 48, seed, 50, CORES)
    search.add_items(latent)
    nearest, squares, _ = index.fix_knn_query(*search.knn_query(latent, 15), np.arange(n))
    edges, weights = graph.build_connectivity_arrays(
        nearest, np.sqrt(squares), local_connectivity=1, bandwidth=1.5
    )
    connectivities = sparse.coo_matrix((weights, edges.T), (n, n))
    lap("neighbours")
    leiden_membership(connectivities, 1.0, seed)
    lap("leiden")
    centres = MiniBatchKMeans(min(1000, n // 100), batch_size=10_000, random_state=seed).fit(latent[::10])
    start = initialization.initial_embedding(centres.cluster_centers_, centres.predict(latent), 2)
    layout, *_ = umap.fit_transform(connectivities, start, 1, 0.5, 200, seed, 1, 1, 5, {}, True, CORES, False)
    lap("umap")
    return {"nearest": nearest, "layout": layout}


def faiss(latent, _seed, lap):
    """The search alone, at the quickest of these settings that finds 98% of the neighbours of a sample."""
    import faiss

    from support import graph_scores

    n, width = latent.shape
    cells = graph_scores.some_cells(n, 2000)
    wanted = graph_scores.exact_neighbours(latent, cells, 14)
    lists = [f"IVF{int(factor * n**0.5)},Flat" for factor in (1, 4)]
    for kind, knob in [("HNSW16", "efSearch"), *((each, "nprobe") for each in lists)]:
        lap(None)
        search = faiss.index_factory(width, kind)
        search.train(latent)
        search.add(latent)
        lap(f"{kind} build")
        for effort in np.geomspace(4, 1024, 25).astype(int).tolist():
            faiss.ParameterSpace().set_index_parameter(search, knob, effort)
            if graph_scores.shared(search.search(latent[cells], 15)[1], wanted).mean() >= 0.98:
                break
        lap(None)
        search.search(latent, 15)
        lap(f"{kind} search")
    return {}


def main(tool, source, out, *seeds):
    with h5py.File(source) as file:
        latent = file["obsm/X_scVI"][:]
    run = {each.__name__: each for each in (scanpy, scranpy, cytearc, faiss)}[tool]
    if tool in ("scanpy", "cytearc"):
        run(latent[:10_001].copy(), 0, lambda _: None)
    seconds, start = {}, time.perf_counter()

    def lap(step):
        nonlocal start
        if step:
            seconds[step] = time.perf_counter() - start
        start = time.perf_counter()

    for seed in seeds:
        lap(None)
        np.savez(f"{out}/rival-{seed}.npz", **run(latent, int(seed), lap))
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
