import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import bayeskme as bk

ROWS = np.random.default_rng(0).normal(size=(6000, 3))
OPTIONS = {"kernel": bk.kernels.Gaussian(2.0), "rank": 32}


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_even_if_a_worker_dies(tmp_path):
    marker, client_process = tmp_path / "died", os.getpid()

    def only_on_workers(block):
        assert os.getpid() != client_process
        return block

    def fatal_once(block):
        if block[0, 0] == ROWS[3000, 0] and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    local = da.from_array(ROWS, chunks=(500, 2))
    X, doomed = (
        local.rechunk({1: -1}).map_blocks(f, meta=ROWS) for f in (only_on_workers, fatal_once)
    )
    expected = bk.embed(ROWS, **OPTIONS).interval(ROWS[:5])
    test = bk.mmd_test(local, local[:3000] + 0.05, **OPTIONS)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        for data in (doomed, X):
            assert_allclose(bk.embed(data, **OPTIONS).interval(ROWS[:5]), expected, rtol=1e-7)
        assert_allclose(bk.mmd_test(X, X[:3000] + 0.05, **OPTIONS).null, test.null, atol=1e-12)
    assert marker.exists()


@pytest.mark.usefixtures("low_rank_path")
def test_frames_are_matched_by_name_and_empty_partitions_are_skipped(penguins):
    table = penguins.sample(3000, replace=True, random_state=0).reset_index(drop=True)
    table["bill_depth_mm"] += np.linspace(0, 1, 3000)
    frame = dd.from_pandas(table, npartitions=6)
    early, late = frame.query("index < 1500"), frame.query("index >= 1500")[list(table)[::-1]]
    found, expected = bk.mmd(early, late, rank=64), bk.mmd(table[:1500], table[1500:], rank=64)
    assert found.interval() == pytest.approx(expected.interval(), rel=1e-6)


def test_faults_name_their_partition():
    rows = ROWS.copy()
    rows[2503, 1] = np.nan
    X = da.from_array(rows, chunks=1000)
    for call, words in (
        (lambda: bk.embed(X), r"partition 2\): column 1.*row 503"),
        (lambda: bk.embed(X[:0]), "no rows"),
        (lambda: bk.embed(X, weights=np.ones(6000)), "weights cannot"),
        (lambda: bk.mmd_test(X, X, block_length=5), "in memory"),
    ):
        with pytest.raises(bk.InputError, match=words):
            call()
