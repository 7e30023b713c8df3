"""`syncyte.accelerate` for the length of a scope, since other tests need scvi-tools as it is."""

import contextlib
import warnings

import pytest
import scvi

import syncyte


@contextlib.contextmanager
def accelerated(schedule="scvi-tools"):
    """A model that would train in scvi-tools is an error."""
    trainer = scvi.train.Trainer
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("error", "This model trains in scvi-tools")
        for name in ("__init__", "fit"):
            patch.setattr(trainer, name, getattr(trainer, name))
        syncyte.accelerate(schedule)
        try:
            yield
        finally:
            del trainer.syncyte_schedule
