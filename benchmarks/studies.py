"""Running `bk.risk_study` over a grid of populations and bandwidths, for benchmarks and paper."""

import argparse
import contextlib
import os
import re
import sys
import warnings
import zlib
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from populations import BANDWIDTHS

import bayeskme as bk

CELL = ["population", "bandwidth", "n"]


def add_options(parser: argparse.ArgumentParser):
    parser.add_argument("--workers", type=int, default=min(8, os.cpu_count()), help="1: no Dask")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", type=Path, help="a folder to resume from")


@dataclass
class Runner:
    seed: int
    client: object
    checkpoint: Path | None

    def study(self, name, population, **options):
        """One study, with its own seed and its own checkpoint folder."""
        print(name, file=sys.stderr, flush=True)
        folder = self.checkpoint and self.checkpoint / re.sub(r"[^\w.]+", "-", name)
        options.setdefault("kernel", bk.kernels.Gaussian())
        options.setdefault("seed", self.seed + zlib.crc32(name.encode()))
        with warnings.catch_warnings():
            # The sampler's diagnostics are counted from the results instead.
            warnings.filterwarnings("ignore", ".*NUTS", bk.BayesKMEWarning)
            return bk.risk_study(population, client=self.client, checkpoint=folder, **options)

    def grid(self, name, populations, estimators, bandwidths=BANDWIDTHS, **options):
        """Studies by (population, bandwidth). `estimators` may be a function of the population."""
        return {
            (label, bandwidth): self.study(
                f"{name}: {label}, {bandwidth}",
                population,
                estimators=estimators(population) if callable(estimators) else estimators,
                scale=scale,
                **options,
            )
            for label, population in populations.items()
            for bandwidth, scale in bandwidths.items()
        }


@contextlib.contextmanager
def runner(arguments):
    with contextlib.ExitStack() as stack:
        client = None
        if arguments.workers > 1:
            from distributed import Client, LocalCluster

            cluster = LocalCluster(
                n_workers=arguments.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            )
            client = stack.enter_context(Client(stack.enter_context(cluster)))
        yield Runner(arguments.seed, client, arguments.checkpoint)


def stacked(studies, part="table"):
    """One of the studies' tables, for the whole grid."""
    tables = {key: getattr(study, part) for key, study in studies.items()}
    return pd.concat(tables, names=CELL[:2]).reset_index(CELL[:2]).reset_index(drop=True)


def sampler_summary(samples):
    fits = samples.dropna(subset="r_hat")
    clean = (fits["r_hat"] <= 1.01) & (fits["ess_bulk"] >= 400) & (fits["divergences"] == 0)
    return {
        "fits": len(fits),
        "clean": clean.mean(),
        "largest_r_hat": fits["r_hat"].max(),
        "median_ess": fits["ess_bulk"].median(),
        "divergent": (fits["divergences"] > 0).mean(),
    }
