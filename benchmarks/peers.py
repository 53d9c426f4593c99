"""Other libraries, each installed in an environment of its own under build/peers."""

import json
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
VERSIONS = {"frouros": "0.9.0", "hyppo": "0.5.2", "coreax": "1.0.0", "goodpoints": "0.6.3"}
VERSIONS |= {"torch": "2.13.0", "quapy": "0.2.3", "doubleml": "0.11.4"}
RELEASES = {"0.1": "33db76c", "0.2": "b05756e"}


def python_with(peer):
    """The interpreter that has this peer. Anything else runs in the present environment."""
    if peer not in VERSIONS:
        return sys.executable
    folder = HERE.parent / "build" / "peers" / peer
    python, marker = folder / "bin" / "python", folder / "installed"
    if not marker.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", f"{peer}=={VERSIONS[peer]}"], check=True
        )
        marker.touch()
    return python


def files_of(requirement):
    """A folder with a package's own files, for its data. Nothing in it is run."""
    folder = HERE.parent / "build" / "peers" / requirement
    if not folder.exists():
        options = ["-q", "--no-deps", "--ignore-requires-python", "--target", folder]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, requirement], check=True)
    return folder


def source_of(release):
    """A folder with that version's source, which runs on the present dependencies."""
    folder = HERE.parent / "build" / "peers" / f"release-{release}"
    if not folder.exists():
        subprocess.run(["git", "clone", "-q", "--no-checkout", HERE.parent, folder], check=True)
        subprocess.run(["git", "checkout", "-q", RELEASES[release]], cwd=folder, check=True)
    return str(folder)


def call(job, *, cores=None, calls=1, release=None, threads=None, **arrays):
    """Run a function of `peer_jobs` in a new process. Returns its value, times and peak memory.

    With a `release`, the job imports that version of this library.
    """
    # Threads are left to each library, and a first call must not find its programs in a cache.
    environment = {
        key: value
        for key, value in os.environ.items()
        if "NUM_THREADS" not in key and "COMPILATION_CACHE" not in key
    }
    if threads is not None:
        environment |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    if release is not None:
        environment["PYTHONPATH"] = source_of(release)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "arguments.npz", **arrays)
        done = subprocess.run(
            [python_with(job.split("_")[0]), HERE / "peer_jobs.py", job, path, str(calls)],
            stdout=subprocess.PIPE,
            env=environment,
            preexec_fn=cores and (lambda: os.sched_setaffinity(0, cores)),
            check=True,
        )
    return json.loads(done.stdout.splitlines()[-1])


def remembered(job, **arrays):
    """The value of a job on one thread, which is kept, since it depends only on the arrays."""
    key = zlib.crc32(b"".join(np.ascontiguousarray(each).tobytes() for each in arrays.values()))
    path = HERE.parent / "build" / "peers" / f"{job}-{key}.json"
    if not path.exists():
        path.write_text(json.dumps(call(job, threads=1, **arrays)["value"]))
    return json.loads(path.read_text())


def released(release, function, *arguments):
    """What "module.function" of this folder gives under that version of the library.

    A release's answers never change, so they are kept. Delete build/peers after changing a problem.
    """
    request = json.dumps([function, arguments])
    path = Path(source_of(release)) / f"{zlib.crc32(request.encode())}.json"
    if not path.exists():
        path.write_text(json.dumps(call("our_answer", release=release, request=request)["value"]))
    return json.loads(path.read_text())


def in_r(code, tables):
    """The value of some R code for each table, which it sees as `t`, with vegan and lme4 loaded.

    R comes from conda-forge, by micromamba.
    """
    folder = HERE.parent / "build" / "peers" / "r"
    if not folder.exists():
        packages = ["r-vegan", "r-lme4", "r-jsonlite"]
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages],
            check=True,
        )
    script = f"""
        suppressMessages({{library(vegan); library(lme4)}}); set.seed(0)
        one <- function(path) {{ t <- read.csv(path, stringsAsFactors=TRUE); {code} }}
        cat("\\n", jsonlite::toJSON(lapply(commandArgs(TRUE), one), digits=NA), "\\n")
    """
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name) / f"{number}.csv" for number in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path, index=False)
        (program := Path(name) / "job.R").write_text(script)
        done = subprocess.run(
            [folder / "bin" / "Rscript", program, *paths], stdout=subprocess.PIPE, check=True
        )
    return json.loads(done.stdout.splitlines()[-1])
