"""Loading a sharded zarr store from an S3 server with a delay, beside loading it from disk, and anndata."""

import argparse
import contextlib
import os
import shutil
import socket
import socketserver
import statistics
import subprocess
import sys
import threading
import time

import anndata
import zarr

from bench import common
from support import program, servers

ANNDATA = """
import sys, time, anndata, obstore.store, zarr
zarr.config.set({"async.concurrency": 64, "codec_pipeline.path": sys.argv[2]})
patient = {"allow_http": True, "timeout": "1h"}
store = obstore.store.S3Store("atlases", prefix=sys.argv[1], client_options=patient)
start = time.perf_counter()
anndata.read_zarr(zarr.storage.ObjectStore(store, read_only=True))
print(time.perf_counter() - start)
"""
PIPELINES = ["zarr.core.codec_pipeline.BatchedCodecPipeline", "zarrs.ZarrsCodecPipeline"]
PATIENCE = 40  # seconds
LAYOUTS = {
    "anndata": {},
    "annbatch": {
        "chunks": (32_768,),
        "shards": (134_217_728,),
        "compressors": zarr.codecs.BloscCodec(cname="lz4", clevel=3, shuffle="shuffle"),
    },
}


class Delay(socketserver.BaseRequestHandler):
    """Holds each request back. Answers pass within the kernel, to leave the cores to the two ends."""

    def handle(self):
        with (
            socket.create_connection(("127.0.0.1", self.server.port)) as upstream,
            contextlib.suppress(OSError),
        ):
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self.pass_answers, args=[upstream])
            answers.start()
            try:
                while request := self.request.recv(1 << 16):
                    time.sleep(self.server.seconds)
                    upstream.sendall(request)
            finally:
                upstream.shutdown(socket.SHUT_RDWR)
                answers.join()

    def pass_answers(self, upstream):
        out, into = os.pipe()
        with contextlib.suppress(OSError):
            while size := os.splice(upstream.fileno(), into, 1 << 16):
                while size:
                    size -= os.splice(out, self.request.fileno(), size)
        os.close(out)
        os.close(into)


@contextlib.contextmanager
def delayed(server, seconds):
    socketserver.ThreadingTCPServer.request_queue_size = 256
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Delay) as proxy:
        proxy.port, proxy.seconds, proxy.daemon_threads = server.port, seconds, True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()


def as_store(source, layout):
    path = source.with_suffix(f".{layout}.zarr")
    if not path.exists():
        adata = anndata.read_h5ad(source)
        with anndata.settings.override(zarr_write_format=3, auto_shard_zarr_v3=True):
            adata.write_zarr(path)
        if how := LAYOUTS[layout]:
            anndata.io.write_elem(
                zarr.open_group(path, use_consolidated=False), "X", adata.X, dataset_kwargs=how
            )
            zarr.consolidate_metadata(path)
    return path


def seconds_to_load(data, cores, env):
    """All that a run does before its first step, from the launch; and the identity of what it read."""
    start = time.perf_counter()
    run = common.train(
        data,
        max_steps=1,
        batch_key="batch",
        report=False,
        ranks=cores,
        prefix=common.on_cores(cores),
        env=env,
    )
    later = sum(run.facts[f"{phase}_seconds"] for phase in ["train", "output"])
    return time.perf_counter() - start - later, run.facts["data_identity"]


def seconds_for_anndata(key, pipeline, cores, env):
    words = [*common.on_cores(cores), sys.executable, "-c", ANNDATA, key, pipeline]
    env = common.environment(cores, [program.ROOT / ".deps/annbatch"]) | env
    try:
        return float(
            subprocess.run(words, env=env, stdout=subprocess.PIPE, timeout=PATIENCE + 5, check=True).stdout
        )
    except subprocess.TimeoutExpired:
        return PATIENCE


def compare(store, key, cores, env, repeats):
    """Medians of runs that take turns. anndata has the faster of its pipelines."""
    trial = {pipeline: seconds_for_anndata(key, pipeline, cores, env) for pipeline in PIPELINES}
    best = min(trial, key=trial.get)
    rounds = []
    for _ in range(repeats):
        (disk, identity), (remote, same) = (
            seconds_to_load(data, cores, env) for data in [store, f"s3://atlases/{key}"]
        )
        assert identity == same
        rounds.append(
            (disk, remote, seconds_for_anndata(key, best, cores, env) if trial[best] < PATIENCE else PATIENCE)
        )
    return map(statistics.median, zip(*rounds, strict=True))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--delay", type=float, default=0.03, help="seconds added to each request")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments)
    source = common.simulated(cells=options.cells, genes=2000, nonzeros_per_cell=500)
    folder = common.WORK / "s3"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    common.heading("Shards as in", "Size", "Cores", "From disk", "From S3", "Ratio", "anndata from S3")
    with servers.s3_server(folder) as server, delayed(server, options.delay) as endpoint:
        env = {
            "AWS_ACCESS_KEY_ID": servers.KEY_ID,
            "AWS_SECRET_ACCESS_KEY": servers.SECRET,
            "AWS_REGION": servers.REGION,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        server.put("/atlases")
        for layout in LAYOUTS:
            store = as_store(source, layout)
            server.put_folder(f"/atlases/{layout}.zarr", store)
            os.sync()
            size = sum(file.stat().st_size for file in store.rglob("*"))
            for cores in options.cores:
                disk, remote, theirs = compare(store, f"{layout}.zarr", cores, env, options.repeats)
                peer = f"{theirs:.1f} s" if theirs < PATIENCE else f"over {PATIENCE} s"
                common.row(
                    layout,
                    f"{size / 1e6:.0f} MB",
                    cores,
                    f"{disk:.1f} s",
                    f"{remote:.1f} s",
                    f"{remote / disk:.2f}",
                    peer,
                )
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
