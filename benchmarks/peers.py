"""Run the R peers on simulated tables. RSCRIPT names an Rscript that has ashr."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

SCRIPT = Path(__file__).with_name("peers.R")
CACHE = Path(__file__).with_name(".cache")


def run_peers(measure, tables, peers):
    """One row a table of (x, se, theta), one column a peer; `measure` is as for peers.R."""
    tables = np.asarray(tables, dtype=float)
    with tempfile.NamedTemporaryFile() as file:
        tables.tofile(file.name)
        command = [os.environ.get("RSCRIPT", "Rscript"), SCRIPT, measure, file.name]
        command += [str(tables.shape[2]), *peers]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return np.array(output.split(), dtype=float).reshape(len(tables), len(peers))


def peer_errors(tables, peers):
    return cached_peers("errors", tables, peers)


def cached_peers(measure, tables, peers):
    """Kept on disk, since the peers take far longer than we do."""
    key = hashlib.sha256(np.asarray(tables).tobytes() + repr(peers).encode() + SCRIPT.read_bytes())
    path = CACHE / f"{key.hexdigest()}.npy"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        np.save(path, run_peers(measure, tables, peers))
    return np.load(path)
