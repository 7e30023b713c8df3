"""scvi-tools at its fastest. Each measurement is a process of its own: this module, run with a task."""

import json
import sys
import time
from typing import NamedTuple

from bench import common
from bench.shapes import SHAPES
from support import program

SECONDS = 8
WARM_UP_STEPS = 5
# scvi-tools holds all cells in memory, and its speed does not depend on their number.
MOST_CELLS = 100_000
NEWEST = [program.ROOT / ".deps" / name for name in ("newest", "annbatch")]


class Settings(NamedTuple):
    newest: bool = False
    threads: int = 1
    bf16: bool = False
    compiled: bool = False

    def __str__(self):
        words = ["newest" if self.newest else "pinned", f"{self.threads} thread" + "s" * (self.threads > 1)]
        return ", ".join(words + ["bf16"] * self.bf16 + ["torch.compile"] * self.compiled)

    def for_train(self):
        precision = {"precision": "bf16-mixed"} if self.bf16 else {}
        return precision | ({"plan_kwargs": {"compile": True}} if self.compiled else {})


def command(task, settings, *arguments):
    """The words and the environment."""
    words = [sys.executable, "-m", "bench.rivals", task, json.dumps(settings), *arguments]
    return words, common.environment(settings.threads, NEWEST if settings.newest else [])


def measure(task, settings, cores, *arguments):
    words, env = command(task, settings, *arguments)
    return common.number_from(words, cores, env)


class Search:
    """Changes one setting at a time, and keeps the change if it gains."""

    def __init__(self):
        self.hopeless = set()
        self.tried = []

    def fastest(self, shape, cores):
        best = Settings(threads=cores)
        SHAPES[shape].data(cells=min(MOST_CELLS, SHAPES[shape].atlas["cells"]))
        speed = self.note(shape, cores, best)
        for name, value in {"newest": True, "threads": 1, "bf16": True, "compiled": True}.items():
            other = best._replace(**{name: value})
            if other == best or name in self.hopeless:
                continue
            its_speed = self.note(shape, cores, other)
            # A processor without bf16 emulates it, which on a large model would take hours to show again.
            if name == "bf16" and its_speed < speed / 2:
                self.hopeless.add(name)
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


def model_of(shape, data):
    import anndata

    from support import peer

    return peer.new_model(anndata.read_h5ad(data), **SHAPES[shape].model)


def speed(settings, name):
    shape = SHAPES[name]
    model = model_of(name, shape.data(cells=min(MOST_CELLS, shape.atlas["cells"])))
    return cells_per_second(model, batch_size=shape.block, **settings.for_train())


def end_to_end(settings, data, epochs, out):
    """Returns the last epoch's ELBO."""
    import anndata

    from support import peer

    model = peer.train(model_of("brain", data), max_epochs=int(epochs), **settings.for_train())
    anndata.settings.allow_write_nullable_strings = True
    latent = model.get_latent_representation(batch_size=1024)
    anndata.AnnData(obs=model.adata.obs, obsm={"X_scVI": latent}).write_h5ad(out)
    return float(model.history["elbo_train"].iloc[-1, 0])


def streaming(settings, data, collection, seconds):
    """With annbatch, which first writes the cells as a shuffled collection if there is none."""
    import scvi
    import zarr

    from support import peer

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    options = SHAPES["brain"].model
    cells = scvi.model.SCVI.setup_annbatch(
        collection_path=collection,
        paths=[data],
        rebuild=False,
        shuffle=True,
        batch_size=128,
        preload_to_gpu=False,
        **{name: value for name, value in options.items() if name in peer.SETUP_OPTIONS},
    )
    architecture = {name: value for name, value in options.items() if name not in peer.SETUP_OPTIONS}
    model = scvi.model.SCVI(registry=cells.registry, **architecture)
    return cells_per_second(model, float(seconds), datamodule=cells, max_epochs=1, **settings.for_train())


if __name__ == "__main__":
    task = {each.__name__: each for each in (speed, end_to_end, streaming)}[sys.argv[1]]
    print(task(Settings(*json.loads(sys.argv[2])), *sys.argv[3:]))
