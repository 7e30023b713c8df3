"""The packed file, read by docs/reference/formats.md alone, and the files that releases wrote."""

import io
import struct
import zlib

import anndata
import h5py
import numpy as np
import pytest

from support import program

DATA = program.ROOT / "tests/data"
LOW_32, LOW_64 = 2**32 - 1, 2**64 - 1


def philox(counter, key):
    (a, b, c, d), keys = counter, (key & LOW_32, key >> 32)
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (
            (second >> 32) ^ b ^ keys[0],
            second & LOW_32,
            (first >> 32) ^ d ^ keys[1],
            first & LOW_32,
        )
        keys = (keys[0] + 0x9E3779B9) & LOW_32, (keys[1] + 0xBB67AE85) & LOW_32
    return [a, b, c, d]


def cell_in_slot(v, n_cells, seed):
    w = philox([1, 0, 0, 0], seed)
    key = w[0] << 32 | w[1]
    h = next(h for h in range(2, 32) if 4**h >= n_cells)
    while True:
        for k in philox([0, 0, 0, 0], key) + philox([1, 0, 0, 0], key):
            low = v % 2**h
            m = (low + (k << 16) + 1) * 0x9E3779B97F4A7C15 & LOW_64
            m = (m ^ (m >> 32)) * 0xBF58476D1CE4E5B9 & LOW_64
            v = (low << h) | ((v >> h) ^ (m >> (64 - h)))
        if v < n_cells:
            return v


class Reader(io.BytesIO):
    def varint(self):
        (byte,) = self.read(1)
        return byte if byte < 128 else byte - 128 + 128 * self.varint()

    def value(self, kind):
        return struct.unpack(kind, self.read(struct.calcsize(kind)))[0]

    def nonzero(self, pairs):
        (byte,) = self.read(1)
        return (
            pairs[byte] if byte < 254 else (self.varint(), self.varint() if byte == 254 else self.value("<f"))
        )


def read_counts(whole):
    def section(start, end, checksum):
        assert zlib.crc32(whole[start:end]) == checksum
        return Reader(whole[start:end])

    assert whole[:24] == b"SYNCYTE PACK\r\n\x1a\n" + struct.pack("<q", 1)
    _, description, tables = (section(*place) for place in struct.iter_unpack("<3q", whole[24:96]))
    seed, n_cells, cells_per_page, *_ = (description.varint() for _ in range(10))
    total = description.value("<d")
    assert description.read(2) == b"\0\0"  # from X
    genes = [description.varint() for _ in range(description.varint())]
    pairs = [(description.varint(), description.varint()) for _ in range(254)]
    n_pages = -(-n_cells // cells_per_page)
    offsets, checksums, empty = np.split(np.frombuffer(tables.read(), "<i8"), [n_pages + 1, 2 * n_pages + 1])

    counts = np.zeros((n_cells, len(genes)), np.float32)
    for slot in range(n_cells):
        number, place = divmod(slot, cells_per_page)
        if place == 0:
            page = section(offsets[number], offsets[number + 1], checksums[number])
        row, gene = Reader(page.read(page.varint())), -1
        for _ in range(row.varint()):
            gap, count = row.nonzero(pairs)
            gene += gap
            counts[cell_in_slot(slot, n_cells, seed), gene] = count
        assert (gene == -1) == (slot in empty)
    assert counts.sum(dtype=float) == total
    return counts


@pytest.mark.parametrize("is_fresh", [False, True])
def test_the_specification_reads_a_packed_file(is_fresh, tmp_path):
    path = tmp_path / "cells.pack" if is_fresh else DATA / "cells_v1.pack"
    if is_fresh:
        program.run("pack", DATA / "cells.h5ad", "--seed", 2**40 + 1, "--out", path)
    adata = anndata.read_h5ad(DATA / "cells.h5ad")
    np.testing.assert_array_equal(read_counts(path.read_bytes()), adata.X.toarray())
    with h5py.File(path) as file:
        assert anndata.io.read_elem(file["obs"]).equals(adata.obs)


@pytest.mark.parametrize("placement", ["replicate", "stream"])
def test_a_file_of_version_1_trains_as_its_source(placement, tmp_path):
    options = {"batch_key": "batch", "max_epochs": 2, "seed": 5, "placement": placement}
    program.train(DATA / "cells_v1.pack", tmp_path / "a", **options).assert_matches(
        program.train(DATA / "cells.h5ad", tmp_path / "b", **options)
    )
