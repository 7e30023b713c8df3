"""scvi-tools at its fastest. Each measurement is a process of its own: this module, run with a task."""

import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

from bench import common
from bench.shapes import SHAPES
from support import program

SECONDS = 8
WARM_UP_STEPS = 5
# scvi-tools holds all cells in memory, and its speed does not depend on their number.
MOST_CELLS = 100_000
NEWEST = [program.ROOT / ".deps" / name for name in ("newest", "annbatch")]


# By default glibc gives a step's tensors back to the system, and takes page faults for them at the next step.
KEPT_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


class Settings(NamedTuple):
    newest: bool = False
    threads: int = 1
    bf16: bool = False
    compiled: bool = False
    kept_heap: bool = False
    annbatch: bool = False
    fused: bool = False  # the optimiser; only the newest has it

    def __str__(self):
        words = ["newest" if self.newest else "pinned", f"{self.threads} thread" + "s" * (self.threads > 1)]
        extras = ["bf16", "compiled", "kept_heap", "annbatch", "fused"]
        return ", ".join(words + [name.replace("_", " ") for name in extras if getattr(self, name)])

    def environment(self):
        plain = common.environment(self.threads, NEWEST if self.newest else [])
        return plain | (KEPT_HEAP if self.kept_heap else {})

    def for_train(self):
        precision = {"precision": "bf16-mixed"} if self.bf16 else {}
        plan = {"compile": self.compiled, "fused_optimizer": self.fused}
        return precision | {"plan_kwargs": {name: True for name, is_set in plan.items() if is_set}}


def command(task, settings, *arguments):
    """The words and the environment."""
    words = [sys.executable, "-m", "bench.rivals", task, json.dumps(settings), *arguments]
    return words, settings.environment()


def measure(task, settings, cores, *arguments):
    words, env = command(task, settings, *arguments)
    return common.number_from(words, cores, env)


class Search:
    """Changes one setting at a time, and keeps the change if it gains."""

    def __init__(self):
        self.tried = []

    def fastest(self, shape, cores):
        best = Settings(threads=cores, kept_heap=True)
        data_of(shape)
        speed = self.note(shape, cores, best)
        changes = [{"newest": True, "fused": True}, {"threads": 1}, {"bf16": True}, {"compiled": True}]
        # annbatch's loader has no size factors.
        if "size_factor_key" not in SHAPES[shape].model:
            changes.insert(1, {"newest": True, "annbatch": True})
        for change in changes:
            other = best._replace(**change)
            if other == best or (other.bf16 and not common.has_bf16()):
                continue
            its_speed = self.note(shape, cores, other)
            if its_speed > speed:
                best, speed = other, its_speed
        return best, speed

    def note(self, shape, cores, settings):
        speed = measure("speed", settings, cores, shape)
        self.tried.append((f"`{shape}`", cores, settings, f"{speed:,.0f}"))
        print("Tried:", *self.tried[-1], file=sys.stderr, flush=True)
        return speed


def cells_per_second(model, seconds=SECONDS, **options):
    """In training, leaving out the start and the first steps."""
    import lightning

    from support import peer

    marks = []

    class Clock(lightning.Callback):
        def on_train_batch_end(self, trainer, module, outputs, batch, index):
            # scANVI's second block has the labelled cells.
            marks.append((time.perf_counter(), len((batch if "X" in batch else batch[0])["X"])))
            if len(marks) > WARM_UP_STEPS:
                trainer.should_stop = marks[-1][0] - marks[WARM_UP_STEPS][0] > seconds

    peer.train(model, callbacks=[Clock()], **options)
    timed = marks[WARM_UP_STEPS:]
    return sum(n for _, n in timed[1:]) / (timed[-1][0] - timed[0][0])


def data_of(shape):
    return SHAPES[shape].data(cells=min(MOST_CELLS, SHAPES[shape].atlas["cells"]))


def from_memory(shape, data):
    """The model, and the options of its training."""
    from support import peer

    return peer.new_model(common.read_for_peer(data), **shape.model), {"batch_size": shape.block}


def from_annbatch(shape, data):
    """The same. It first writes the cells as a shuffled collection, if there is none."""
    import scvi
    import zarr

    from support import peer

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    cells = scvi.model.SCVI.setup_annbatch(
        collection_path=str(Path(data).with_suffix(".zarr")),
        paths=[str(data)],
        rebuild=False,
        shuffle=True,
        batch_size=shape.block,
        preload_to_gpu=False,
        **{name: value for name, value in shape.model.items() if name in peer.SETUP_OPTIONS},
    )
    architecture = {name: value for name, value in shape.model.items() if name not in peer.SETUP_OPTIONS}
    return scvi.model.SCVI(registry=cells.registry, **architecture), {"datamodule": cells}


def speed(settings, shape, data=None, seconds=SECONDS):
    load = from_annbatch if settings.annbatch else from_memory
    model, options = load(SHAPES[shape], data or data_of(shape))
    return cells_per_second(model, float(seconds), max_epochs=400, **options, **settings.for_train())


def end_to_end(settings, data, epochs, out):
    """From memory, as the latent must be in the file's order. Returns the last epoch's ELBO."""
    import anndata

    from support import peer

    model, options = from_memory(SHAPES["brain"], data)
    peer.train(model, max_epochs=int(epochs), **options, **settings.for_train())
    anndata.settings.allow_write_nullable_strings = True
    latent = model.get_latent_representation(batch_size=1024)
    anndata.AnnData(obs=model.adata.obs, obsm={"X_scVI": latent}).write_h5ad(out)
    return float(model.history["elbo_train"].iloc[-1, 0])


if __name__ == "__main__":
    task = {each.__name__: each for each in (speed, end_to_end)}[sys.argv[1]]
    print(task(Settings(*json.loads(sys.argv[2])), *sys.argv[3:]))
