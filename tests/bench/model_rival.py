"""scvi-tools from a file to a latent. Each measurement is a process of its own: this module, with a task."""

import json
import sys
import time

from bench import common, rivals

# As much of the fast schedule as scvi-tools' own options allow. Its rate cannot fall on a fixed plan.
TUNED = {"lr": 0.005, "eps": 1e-6, "n_epochs_kl_warmup": None, "fused_optimizer": True}


def measure(cores, **task):
    """In the newest release, which has the fused optimiser, and with the heap that suits it."""
    words = [sys.executable, "-m", "bench.model_rival", json.dumps(task, default=str)]
    return common.number_from(words, cores, common.environment(cores, rivals.NEWEST[:1]) | rivals.KEPT_HEAP)


def new_model(command, adata, model):
    import scvi

    from support import peer

    if command == "train":
        return peer.new_model(adata, **model)
    if command == "map":
        return scvi.model.SCANVI.load_query_data(adata, model)
    base = scvi.model.SCVI.load(model, adata, accelerator="cpu")
    return scvi.model.SCANVI.from_scvi_model(base, "Unknown", "label")


def file_to_latent(command, data, model, options=None, scored=False):
    """With `options` for train(), it trains to the end. Without, it trains for some seconds, and the time of
    the default length is worked out from that speed. Imports and the writing of the latent are left out."""
    from support import peer

    start = time.perf_counter()
    adata = common.read_for_peer(data)
    model = new_model(command, adata, model)
    if options is None:
        before = time.perf_counter()
        speed = rivals.cells_per_second(model)
        start += time.perf_counter() - before - model.trainer.max_epochs * len(model.train_indices) / speed
    else:
        peer.train(model, **options)
    latent = model.get_latent_representation(batch_size=1024)
    found = {"seconds": time.perf_counter() - start}
    if scored:
        from bench import model_scores

        found |= {"epochs": model.trainer.current_epoch, **model_scores.neighbour_scores(latent, data)}
        found["elbo"] = peer.elbo(model, model.validation_indices)
    return found


if __name__ == "__main__":
    print(json.dumps(file_to_latent(**json.loads(sys.argv[1])), default=float))
