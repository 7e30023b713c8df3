"""The program with its GPU module on the stand-ins of tests/gpu/host."""

from support import program

OPTIONS = {
    "batch_key": "batch",
    "categorical_covariate_keys": ["lane"],
    "dispersion": "gene-batch",
    "n_hidden": 16,
    "n_latent": 3,
    "batch_size": 12,
    "blocks_per_step": 3,
    "max_epochs": 2,
    "threads": 1,
}


def gpus(**settings):
    return {
        "binary": program.ON_HOST,
        "env": {f"HOST_GPU_{name.upper()}": str(value) for name, value in settings.items()},
    }
