"""Takes the place of the `fit` of scvi-tools' Trainer.

By then `train` has made the data splitter and the training plan from its arguments, as its version
does. Afterwards it takes the history from the logger and the split from the splitter, as it always does.
"""

import contextlib
import functools
import re
import warnings
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
import scvi
import torch

from .._command import open_workspace
from .._locate import start_words
from .._options import option_words
from .._process import run_program
from .._scvi import history_tables
from ..errors import InputError, SyncyteWarning
from ._cells import counts_for, write_cells
from ._module import describe_module, require_known_model, save_module, take_weights
from ._settings import training_options, where_to_train
from ._unmet import UnmetError

UNUSABLE_MODEL = re.compile(r".* cannot be used as a model: (.*)\. Give a run's folder.*")


def _history(folder: Path, plan: Any) -> dict[str, pd.DataFrame]:
    table = pd.read_csv(folder / "history.csv", index_col="epoch").drop(columns="seconds")
    if isinstance(plan, scvi.train.ClassifierTrainingPlan):
        table = table[["train_loss", "validation_loss"]].rename(columns={"train_loss": "train_loss_epoch"})
        return history_tables(table.assign(train_loss_step=table["train_loss_epoch"]))
    for side in ("train", "validation"):
        if f"{side}_accuracy" in table:
            # scvi-tools takes the micro average, which is the accuracy.
            table[f"{side}_f1_score"] = table[f"{side}_accuracy"]
    if "validation_classification_loss" in table:
        ratio = plan.loss_kwargs["classification_ratio"]
        table["validation_loss"] += ratio * table["validation_classification_loss"].fillna(0)
    rates = table.pop("lr")
    if plan.reduce_lr_on_plateau:
        table["lr-Adam"] = rates
    return history_tables(table)


def _log(trainer: Any, history: dict[str, pd.DataFrame]) -> None:
    figures = pd.concat(history.values(), axis=1)
    for logger in trainer.loggers:
        if type(logger).__name__ == "SimpleLogger":
            # Its log_metrics would take longer than the training.
            logger.experiment.data.update(history)
        else:
            for epoch, row in figures.iterrows():
                logger.log_metrics({**row.dropna(), "epoch": epoch}, step=epoch)
        logger.finalize("success")
    progress = trainer.fit_loop.epoch_progress
    progress.current.processed = progress.current.completed = len(figures)
    trainer.callback_metrics.update(
        {name: torch.tensor(table.iloc[-1, 0]) for name, table in history.items()}
    )


def _fit(trainer: Any, plan: Any, splitter: Any, schedule: str) -> None:
    model = trainer._model
    require_known_model(model)
    options = training_options(trainer, plan, splitter, schedule)
    ranks, options["device"] = where_to_train(trainer)
    start = start_words(ranks, None)
    if ranks > 1:
        # In a Slurm job, mpirun would otherwise use its other nodes.
        start[1:1] = ["--host", f"localhost:{ranks}"]
    with contextlib.ExitStack() as stack:
        workspace = stack.enter_context(contextlib.closing(open_workspace(None, None)))
        folder = workspace.path
        with h5py.File(folder / "handover.h5ad", "w") as file:
            describe_module(model.module, file.create_group("fit"))
            write_cells(model, splitter, file["fit"])
            counts = stack.enter_context(counts_for(model, file))
        save_module(model, folder / "model.pt")
        words = ["fit-module", f"--out={folder}", "--progress=json", *option_words(options, folder), counts]
        try:
            run_program(
                [*start, *words], workspace.lifeline, str, {"SYNCYTE_THREADS": str(torch.get_num_threads())}
            )
        except InputError as error:
            raise UnmetError(UNUSABLE_MODEL.sub(r"\1", str(error)).rstrip(". ")) from None
        take_weights(model.module, folder / "model.h5")
        _log(trainer, _history(folder, plan))


def patch_trainer(schedule: str) -> None:
    """It may be called again, with another schedule."""
    trainer_class = scvi.train.Trainer
    is_patched = hasattr(trainer_class, "syncyte_schedule")
    trainer_class.syncyte_schedule = schedule
    if is_patched:
        return
    own_init, own_fit = trainer_class.__init__, trainer_class.fit

    @functools.wraps(own_init)
    def init(self: Any, *arguments: Any, **keywords: Any) -> None:
        self.syncyte_keywords = dict(keywords)
        own_init(self, *arguments, **keywords)

    @functools.wraps(own_fit)
    def fit(self: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            if len(arguments) != 2 or not hasattr(self, "_model"):
                raise UnmetError("the script calls the Trainer itself")
            if given := [name for name, value in keywords.items() if value is not None]:
                raise UnmetError(f"{given[0]} is given")
            return _fit(self, arguments[0], arguments[1], self.syncyte_schedule)
        except UnmetError as reason:
            message = f"This model trains in scvi-tools, and not in syncyte, because {reason}."
        warnings.warn(message, SyncyteWarning, stacklevel=5)
        return own_fit(self, *arguments, **keywords)

    trainer_class.__init__, trainer_class.fit = init, fit
