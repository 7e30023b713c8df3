"""What the trainer, the training plan and the data splitter ask for, as the program's options."""

import re
import sys
from typing import Any

import scvi
import torch
from lightning.pytorch import accelerators, callbacks, strategies
from scvi.train import _callbacks, _progress

from ._unmet import UnmetError, require_class, require_value

# The Trainer's arguments that change nothing in the weights, or that are read from the trainer.
KNOWN_PREFIXES = ("early_stopping", "enable_", "log", "progress_bar")
KNOWN_KEYWORDS = {
    "accelerator",
    "benchmark",
    "callbacks",
    "check_val_every_n_epoch",
    "checkpointing_monitor",
    "default_root_dir",
    "deterministic",
    "devices",
    "gradient_clip_val",
    "learning_rate_monitor",
    "max_epochs",
    "max_steps",
    "num_sanity_val_steps",
    "simple_progress_bar",
    "strategy",
    "use_distributed_sampler",
}
# Those that are known at some values.
NEUTRAL = {
    "accumulate_grad_batches": (1,),
    "detect_anomaly": (False,),
    "gradient_clip_algorithm": ("norm",),
    "min_epochs": (0, 1),
    "num_nodes": (1,),
    "precision": (32, "32", "32-true"),
    "sync_batchnorm": (False,),
}
STOPPERS = (callbacks.EarlyStopping, _callbacks.LoudEarlyStopping)
HARMLESS_CALLBACKS = (
    callbacks.LearningRateMonitor,
    callbacks.ModelSummary,
    callbacks.RichModelSummary,
    callbacks.RichProgressBar,
    callbacks.TQDMProgressBar,
    _callbacks.SubSampleLabels,
    _progress.ProgressBar,
)
LOADER_KEYWORDS = {
    "batch_size",
    "distributed_sampler",
    "n_samples_per_label",
    "num_workers",
    "persistent_workers",
}
MONITORS = re.compile(
    r"(?P<first>elbo|reconstruction_loss|kl_local)_(train|validation)"
    r"|(train|validation)_(?P<last>loss|classification_loss|accuracy)"
)


def where_to_train(trainer: Any) -> tuple[int, str]:
    """The ranks, and their `--device`."""
    require_class(
        trainer.accelerator, "the accelerator", accelerators.CPUAccelerator, accelerators.CUDAAccelerator
    )
    require_class(trainer.strategy, "the strategy", strategies.SingleDeviceStrategy, strategies.DDPStrategy)
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if environment is not None and environment.creates_processes_externally and environment.world_size() > 1:
        raise UnmetError("a launcher has started the script several times. Start it once, and give devices")
    is_on_gpus = isinstance(trainer.accelerator, accelerators.CUDAAccelerator)
    return trainer.num_devices, ",".join(map(str, trainer.device_ids)) if is_on_gpus else "cpu"


def _monitor(option: str, name: str, splitter: Any) -> dict[str, Any]:
    found = MONITORS.fullmatch(name.removesuffix("_epoch"))
    metric = found and (found["first"] or found["last"])
    is_of_classes = metric in ("classification_loss", "accuracy")
    if not metric or (is_of_classes and len(getattr(splitter, "_labeled_indices", ())) == 0):
        raise UnmetError(f"it monitors {name!r}")
    if "validation" in name and splitter.n_val == 0:
        raise UnmetError(f"it monitors {name!r}, and no cell validates")
    return {f"{option}_metric": metric, f"{option}_on_training": "train" in name}


def _stopping(trainer: Any, splitter: Any) -> dict[str, Any]:
    stoppers = [callback for callback in trainer.callbacks if type(callback) in STOPPERS]
    if not stoppers:
        return {}
    stopper, *others = stoppers
    if others or stopper.stopping_threshold is not None or stopper.divergence_threshold is not None:
        raise UnmetError("it has several kinds of early stopping, or a threshold")
    return _monitor("stopping", stopper.monitor, splitter) | {
        "early_stopping": True,
        "early_stopping_patience": stopper.patience,
        "early_stopping_min_delta": abs(stopper.min_delta),
        "stopping_rises": stopper.mode == "max",
        "stopping_warmup": getattr(stopper, "warmup_epochs", 0),
    }


def _rates(plan: Any, splitter: Any) -> dict[str, Any]:
    options = {"lr": plan.lr, "eps": plan.eps}
    if isinstance(plan, scvi.train.ClassifierTrainingPlan):
        return options
    options |= {"min_kl_weight": plan.min_kl_weight, "n_epochs_kl_warmup": plan.n_epochs_kl_warmup or 0}
    if plan.n_steps_kl_warmup and not plan.n_epochs_kl_warmup:
        options["n_steps_kl_warmup"] = _own_steps(plan.n_steps_kl_warmup, plan)
    # totalVI's plan, which asks for this by default, looks only when it has validated.
    is_idle = isinstance(plan, scvi.train.AdversarialTrainingPlan) and splitter.n_val == 0
    if plan.reduce_lr_on_plateau and not is_idle:
        names = ["reduce_lr_on_plateau", "lr_factor", "lr_patience", "lr_threshold", "lr_min"]
        options |= {name: getattr(plan, name) for name in names}
        options |= _monitor("slowing", plan.lr_scheduler_metric, splitter)
    return options


def _own_steps(steps: int, plan: Any) -> int:
    """Lightning counts the adversary's update as a step too."""
    return (steps + 1) // 2 if getattr(plan, "adversarial_classifier", False) else steps


def _loss(plan: Any) -> dict[str, Any]:
    """What is minimised, under either schedule."""
    train = scvi.train
    plans = train.TrainingPlan, train.SemiSupervisedTrainingPlan, train.AdversarialTrainingPlan
    require_class(plan, "the training plan", *plans, train.ClassifierTrainingPlan)
    require_value("the optimizer", plan.optimizer_name, "Adam")
    options = {"weight_decay": plan.weight_decay}
    if isinstance(plan, train.ClassifierTrainingPlan):
        require_class(plan.loss_fn, "the loss", torch.nn.CrossEntropyLoss)
        return options
    require_value("update_only_decoder", plan.update_only_decoder, False)
    require_value("on_step", plan.on_step, False)
    if unknown := set(plan.loss_kwargs) - {"kl_weight", "classification_ratio"}:
        raise UnmetError(f"plan_kwargs has {min(unknown)}")
    if isinstance(plan, train.AdversarialTrainingPlan):
        require_value("scale_adversarial_loss", plan.scale_adversarial_loss, "auto")
        if plan.adversarial_classifier and not hasattr(plan, "n_output_classifier"):
            raise UnmetError("it has an adversarial classifier of its own")
    return options | {
        "max_kl_weight": plan.max_kl_weight,
        "classification_ratio": plan.loss_kwargs.get("classification_ratio"),
        "adversarial_classifier": bool(getattr(plan, "adversarial_classifier", False)),
    }


def _require_known_trainer(trainer: Any) -> None:
    require_class(trainer, "the trainer", scvi.train.Trainer)
    for name, value in trainer.syncyte_keywords.items():
        if value is not None and name not in KNOWN_KEYWORDS and not name.startswith(KNOWN_PREFIXES):
            require_value(name, value, *NEUTRAL.get(name, ()))
    for callback in trainer.callbacks:
        require_class(callback, "a callback", *STOPPERS, *HARMLESS_CALLBACKS)


def training_options(trainer: Any, plan: Any, splitter: Any, schedule: str) -> dict[str, Any]:
    _require_known_trainer(trainer)
    loaders = scvi.dataloaders
    require_class(splitter, "the data module", loaders.DataSplitter, loaders.SemiSupervisedDataSplitter)
    if unknown := set(splitter.data_loader_kwargs) - LOADER_KEYWORDS:
        raise UnmetError(f"datasplitter_kwargs has {min(unknown)}")
    options = _loss(plan) | {
        "schedule": schedule,
        "max_epochs": trainer.max_epochs,
        "max_steps": _own_steps(trainer.max_steps, plan) if trainer.max_steps > 0 else None,
        "batch_size": splitter.data_loader_kwargs.get("batch_size") or scvi.settings.batch_size,
        "drop_last": bool(splitter.drop_last),
        "n_samples_per_label": getattr(splitter, "n_samples_per_label", None),
        "gradient_clip_val": trainer.gradient_clip_val,
        "classify_validation": True,
        # scvi.settings.seed seeds PyTorch, and so this.
        "seed": int(torch.randint(1 << 31, ())),
        "quiet": trainer.progress_bar_callback is None,
    }
    if schedule == "fast":
        return options
    every = trainer.check_val_every_n_epoch
    options["validate_every"] = 0 if every == sys.maxsize else every
    return options | _rates(plan, splitter) | _stopping(trainer, splitter)
