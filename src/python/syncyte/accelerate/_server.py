"""Sends a matrix's rows to the program's ranks through a socket, so that no file need hold them."""

import contextlib
import os
import secrets
import socket
import socketserver
import struct
import threading
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
import numpy.typing as npt
import scipy.sparse

from .._counts import SLAB_VALUES, Matrix

REQUEST = struct.Struct("=qq")
CREDENTIALS = struct.Struct("3i")


def _first_entries(matrix: Matrix, row: int) -> npt.NDArray[np.int64]:
    """In each column of a sorted CSC matrix, the place of the first entry from this row on."""
    low, high = matrix.indptr[:-1].astype(np.int64), matrix.indptr[1:].astype(np.int64)
    while len(open_columns := np.flatnonzero(low < high)) > 0:
        middle = (low[open_columns] + high[open_columns]) // 2
        is_before = matrix.indices[middle] < row
        low[open_columns[is_before]] = middle[is_before] + 1
        high[open_columns[~is_before]] = middle[~is_before]
    return np.asarray(low)


def rows_of(matrix: Matrix, first: int, end: int) -> Any:
    """As CSR. SciPy would go through the whole of a CSC matrix for them."""
    if scipy.sparse.issparse(matrix) and matrix.format == "csc":
        starts = _first_entries(matrix, first)
        sizes = _first_entries(matrix, end) - starts
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)
        parts = matrix.data[entries], matrix.indices[entries] - first, offsets
        return scipy.sparse.csc_matrix(parts, shape=(end - first, matrix.shape[1])).tocsr()
    slab = matrix[first:end]
    slab = slab.compute() if hasattr(slab, "compute") else slab
    return scipy.sparse.csr_matrix(slab if scipy.sparse.issparse(slab) else np.asarray(slab, np.float32))


def _offsets(matrix: Matrix) -> npt.NDArray[np.int64]:
    """The entries before each row. Where those are not known, every value counts as one."""
    n_rows, n_columns = matrix.shape
    if not scipy.sparse.issparse(matrix):
        return np.arange(n_rows + 1, dtype=np.int64) * int(n_columns)
    if matrix.format == "csr":
        return np.asarray(matrix.indptr, np.int64)
    sizes = np.zeros(n_rows + 1, np.int64)
    for first in range(0, matrix.nnz, SLAB_VALUES):
        sizes[1:] += np.bincount(
            matrix.indices[first : min(matrix.nnz, first + SLAB_VALUES)], minlength=n_rows
        )
    return np.cumsum(sizes)


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN
    matrix: Matrix

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Other users of the node can see the socket's name."""
        credentials = request.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
        return bool(CREDENTIALS.unpack(credentials)[1] == os.geteuid())

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(ConnectionError):
            while len(message := request.recv(REQUEST.size, socket.MSG_WAITALL)) == REQUEST.size:
                rows = rows_of(self.matrix, *REQUEST.unpack(message))
                for values, kind in (
                    (rows.indptr, np.int64),
                    (rows.indices, np.int32),
                    (rows.data, np.float32),
                ):
                    if len(values) > 0:
                        request.sendall(np.ascontiguousarray(values, kind).data)


@contextlib.contextmanager
def serving(matrix: Matrix, group: h5py.Group) -> Iterator[None]:
    """Within this scope, `group` stands for the matrix in an h5ad file."""
    matrix = matrix.to_numpy() if hasattr(matrix, "to_numpy") else matrix
    if scipy.sparse.issparse(matrix) and matrix.format == "csc":
        matrix.sort_indices()
    name = secrets.token_hex(16)
    group.attrs.update({"encoding-type": "served_matrix", "shape": matrix.shape, "socket": name})
    group["indptr"] = _offsets(matrix)
    with _Server(f"\0syncyte-{name}", socketserver.BaseRequestHandler) as server:
        server.matrix = matrix
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
