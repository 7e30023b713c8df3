"""scvi-tools, set up from the same options as the program, and the scores by which the two are compared."""

import logging

import numpy as np
import scvi
import torch
from sklearn.neighbors import NearestNeighbors

SETUP_OPTIONS = {
    "layer",
    "batch_key",
    "labels_key",
    "size_factor_key",
    "categorical_covariate_keys",
    "continuous_covariate_keys",
    "protein_expression_obsm_key",
    "protein_names_uns_key",
}
CLASSES = {"scvi": scvi.model.SCVI, "linear": scvi.model.LinearSCVI, "totalvi": scvi.model.TOTALVI}

scvi.settings.verbosity = logging.ERROR
for name in ("lightning.pytorch", "lightning.fabric"):
    logging.getLogger(name).setLevel(logging.ERROR)


def new_model(adata, seed=0, model="scvi", **options):
    scvi.settings.seed = seed
    CLASSES[model].setup_anndata(adata, **{k: v for k, v in options.items() if k in SETUP_OPTIONS})
    return CLASSES[model](adata, **{k: v for k, v in options.items() if k not in SETUP_OPTIONS})


def train(model, **options):
    model.train(accelerator="cpu", enable_progress_bar=False, **options)
    return model


def load(run, adata):
    return CLASSES[run.facts["identity"]["--model"]].load(run.path, adata.copy(), accelerator="cpu")


def state(run):
    """The tensors of a run's model.pt."""
    return torch.load(run.path / "model.pt", weights_only=False)["model_state_dict"]


def elbo(model, indices=None):
    """Lower is better."""
    torch.manual_seed(0)
    return -float(model.get_elbo(indices=indices, batch_size=1024))


def neighbour_scores(latent, obs, k=30, rare_share=None):
    """The share of cells whose neighbours vote for their own label; and the share of neighbours from other
    batches, over the share expected by chance. With `rare_share`, also the mean of the first over the labels
    that have less than that share of the cells."""
    neighbours = NearestNeighbors(n_neighbors=k).fit(latent).kneighbors(return_distance=False)
    labels, batches = (obs[key].cat.codes.to_numpy() for key in ("cell_type", "batch"))
    votes = np.stack([(labels[neighbours] == label).sum(1) for label in range(labels.max() + 1)])
    is_right = votes.argmax(0) == labels
    by_chance = 1 - np.sum((np.bincount(batches) / len(batches)) ** 2)
    found = {"accuracy": np.mean(is_right)}
    if by_chance > 0:
        found["mixing"] = np.mean(batches[neighbours] != batches[:, None]) / by_chance
    sizes = np.bincount(labels)
    rare = np.flatnonzero((sizes > 0) & (sizes < (rare_share or 0) * len(labels)))
    if len(rare) > 0:
        found["rare"] = np.mean([np.mean(is_right[labels == label]) for label in rare])
    return found


def scores(model):
    return {"elbo": elbo(model), **neighbour_scores(model.get_latent_representation(), model.adata.obs)}
