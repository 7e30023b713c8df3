"""Writes the seeds of the io stage's fuzzers, which its property tests read too."""

import gzip
import io
import json
import struct
from pathlib import Path

import google_crc32c
import h5py
import numcodecs
import numpy as np
import zarr

SEEDS = Path(__file__).parent / "seeds"


def save(kind, name, *parts):
    (SEEDS / kind).mkdir(parents=True, exist_ok=True)
    (SEEDS / kind / name).write_bytes(
        b"\n---\n".join(part.encode() if isinstance(part, str) else part for part in parts)
    )


def array_files(values, version, **how):
    """The metadata of an array of one chunk or shard, and that chunk."""
    files = {}
    zarr.create_array(
        files,
        shape=values.shape,
        dtype=str if values.dtype == object else values.dtype,
        zarr_format=version,
        **how,
    )[:] = values
    files = {key: value.to_bytes() for key, value in files.items() if key != ".zattrs"}
    metadata = files.pop("zarr.json" if version == 3 else ".zarray")
    return json.dumps(json.loads(metadata), separators=",:"), *files.values()


def group(**attributes):
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def codecs():
    plain = bytes(range(10)) * 40
    with h5py.File(io.BytesIO(), "w") as file:
        lzf = file.create_dataset("x", data=list(plain), dtype="u1", compression="lzf").id.read_direct_chunk(
            (0,)
        )[1]
    lz4 = numcodecs.LZ4().encode(plain)
    encoded = {  # in the order of CodecKind
        "zlib": numcodecs.Zlib().encode(plain),
        "gzip": gzip.compress(plain, mtime=0),
        "zstd": numcodecs.Zstd().encode(plain),
        "blosc": numcodecs.Blosc().encode(plain),
        "lzf": lzf,
        "lz4": lz4,
        "lz4_blocks": struct.pack(">QII", len(plain), len(plain), len(lz4) - 4) + lz4[4:],
        "shuffle": numcodecs.Shuffle(4).encode(plain),
        "crc32c": plain + struct.pack("<I", google_crc32c.value(plain)),
    }
    for number, (name, stored) in enumerate(encoded.items()):
        save("codecs", name, bytes([number]) + bytes(stored))


save("text", "commas", ',gene1,gene2\ncell1,0,3\n"cell ""2""",1.5,0\ncell3,2,1e2\n')
save(
    "text",
    "spreadsheet",
    "Counts;;;\r\n\r\nid;symbol;cell1;cell2\r\nENSG01;Größe;0;2,5\r\nENSG02;B;4;0\r\n".encode("utf-16"),
)
save(
    "matrix_market",
    "v3",
    "%%MatrixMarket matrix coordinate integer general\n%\n3 2 3\n1 2 5\n3 1 1\n2 2 7",
    "a\tA\tGene Expression\nb\tB\tPeaks\nc\tC\tGene Expression",
    "AC-1\nGT-1",
)
obs = [group(), '{"zarr_format":2}', '{"_index":"_index","column-order":["_index"]}']
names = np.array(["a", "é", "ccc", "d"], object)
dense = np.arange(12, dtype="f4").reshape(4, 3) // 5
save(
    "zarr",
    "dense",
    *obs,
    *array_files(names, 2, compressors=None),
    *array_files(dense, 3, chunks=(2, 1), shards=(4, 3)),
)
for layout, shape in [("csr", [4, 3]), ("csc", [4, 4])]:
    save(
        "zarr",
        layout,
        *obs,
        *array_files(names.astype("U3"), 2),
        group(**{"encoding-type": f"{layout}_matrix", "shape": shape}),
        "",
        *array_files(np.array([0, 1, 1, 3, 4], "i4"), 2, compressors=None),
        *array_files(np.array([2, 0, 1, 2], ">u2"), 2, compressors=None),
        *array_files(np.array([1, 2, 3, 4], "f2"), 3),
    )
codecs()
save("address", "s3", "s3://bucket/a key/atlas.h5ad")
save("address", "https", "https://user:word@127.0.0.1:9/atlas.h5ad?signature=1")
