"""A real Dask scheduler and two worker processes, on loopback."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from forked import python_module

from codesearch import compare

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_pictures", "forked_workers")

# The first job to reach this on the cluster kills its Dask worker, in the middle of the search.
FATAL = """
import os, time
calls = []
def objective(candidate):
    calls.append(1)
    is_remote = os.path.basename(os.getcwd()) == "elsewhere"
    if is_remote and len(calls) == 15 and not os.path.exists("killed"):
        open("killed", "x").close()
        os.kill(os.getppid(), 9)
        time.sleep(60)
    return candidate.smoothed_error
"""
# A worker that dies when it is given its third job.
FRAIL = """
import os
from distributed import WorkerPlugin
class Frail(WorkerPlugin):
    n_jobs = 0
    def transition(self, key, start, finish, **details):
        self.n_jobs += finish == "executing"
        if self.n_jobs == 3:
            os.kill(os.getpid(), 9)
async def dask_setup(worker):
    await worker.plugin_add(Frail(), name="frail")
"""


def start_worker(address, log, *more):
    flags = (
        "--nthreads 1 --no-nanny --no-dashboard --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
    )
    return python_module("distributed.cli.dask_worker", address, *flags.split(), *more, output=log)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its address, its workers and a client. Only the last test may lose one of them."""
    tmp_path = tmp_path_factory.mktemp("cluster")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=0, **options) as local:
        (tmp_path / "elsewhere").mkdir()
        with chdir(tmp_path / "elsewhere"):
            workers = [start_worker(local.scheduler_address, tmp_path / f"{n}.log") for n in (0, 1)]
        try:
            with distributed.Client(local, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
                yield local.scheduler_address, workers, client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_one_search_gets_the_same_matrix_from_the_workers(cluster, cli, files):
    address, _, client = cluster
    for learner in ("rbf --C 4", "hmlsvm"):
        line = f"optimize --data train.npz --learner {learner} --objective literal --force"
        line += " --decoder loss-weighted --no-refit --evaluations 300"
        cli(f"{line} --out remote --scheduler {address}")
        cli(f"{line} --out local")
        assert Path("remote/model.json").read_text() == Path("local/model.json").read_text()
    assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 2


def test_blocks_from_the_workers_give_the_same_model_though_one_is_lost(cluster, cli, blobs):
    address, _, client = cluster
    X, y = blobs(110, rows=16, spread=3)
    np.savez("many.npz", X=X, y=y)
    before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    Path("frail.py").write_text(FRAIL)
    frail = start_worker(address, Path("frail.log").resolve(), "--preload", "frail.py")
    try:
        client.wait_for_workers(3, timeout=120)
        cli(f"optimize --data many.npz --evaluations 5 --out remote --scheduler {address}")
        assert frail.poll() == -9
    finally:
        frail.kill()
    cli("optimize --data many.npz --evaluations 5 --out local")
    assert Path("remote/model.json").read_text() == Path("local/model.json").read_text()
    after = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert after > before + 10


def test_a_comparison_runs_on_the_cluster(cluster, cli, files):
    line = "compare --data train.npz --methods ova --learner linear --C 1 --folds 2 --repeats 1"
    cli(f"{line} --out remote --scheduler {cluster[0]}")
    remote = pd.read_csv("remote/scores.csv")["score"].tolist()
    local = compare(files[:2], ["ova"], folds=2, repeats=1, learner="linear", C=1).scores
    assert remote == pytest.approx([line["score"] for line in local])


def test_a_batch_survives_a_lost_worker_and_equals_the_local_one(cluster, cli, files):
    address, workers, _ = cluster
    Path("fatal.py").write_text(FATAL)
    Path("jobs.toml").write_text(
        '[grid]\ndata = "train.npz"\nobjective = "fatal.py"\nlearner = "linear"\n'
        'C = 1\ndecoder = "loss-weighted"\nno-refit = true\nevaluations = 40\nseed = [0, 1, 2]\n'
    )
    cli(f"batch jobs.toml --out remote --scheduler {address}")
    cli("batch jobs.toml --out local --jobs 1")
    assert {worker.poll() for worker in workers} == {None, -9}
    remote, local = (
        pd.read_csv(f"{out}/summary.csv").drop(columns="seconds") for out in ("remote", "local")
    )
    pd.testing.assert_frame_equal(remote, local)
    for job in local["job"]:
        assert (
            Path("remote", job, "model.json").read_text()
            == Path("local", job, "model.json").read_text()
        )
