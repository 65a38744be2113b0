"""`train` under mpirun."""

import os
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_refused, report, save_npy
from training_task import LABELS, LINE, X, classifier, saved_weights, started, wait_for_a_step

pytestmark = pytest.mark.usefixtures("task")

# Shared memory alone, since the ranks are all here. Containers often forbid single-copy transfers.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]
MPIRUN += ["--mca", "btl_vader_single_copy_mechanism", "none", "--mca", "pml", "ob1"]
# Open MPI does not free all that it allocates.
MPIRUN += ["-x", "LSAN_OPTIONS=detect_leaks=0"]


@pytest.fixture
def mpirun(onnxrun):
    launcher = type(onnxrun)("mpirun")
    return lambda *arguments: launcher(*MPIRUN[1:], *arguments)


@pytest.mark.parametrize(
    ("ranks", "batch", "flags"),
    [
        (2, "batch", "--batch 8"),
        (2, "batch", "--batch 13 --clip-norm 0.5 --split 0.1"),
        (3, "batch", "--batch 13 --accumulate 2 --ignore-index 1 --optimizer sgd --momentum 0.9"),
        (2, "batch", "--batch 7 --classes 3 --lora body* --schedule cosine"),
        (2, 8, "--batch 7"),
    ],
)
@pytest.mark.parametrize("placement", [[], ["env", "OMPI_COMM_WORLD_LOCAL_SIZE=1"]])
def test_several_ranks_match_one_process(onnxrun, mpirun, train, ranks, batch, flags, placement):
    """Ranks that seem to have a machine each sum their gradients during the backward pass."""
    classifier(batch=batch)
    flags += " --steps 20 --lr 0.02"
    alone = train(flags)
    expected = saved_weights()
    Path("tuned.onnx").unlink()
    result = mpirun(
        "-n", ranks, *placement, onnxrun.path, *LINE, *flags.split(), "--json", "--log", "log.csv"
    )
    together = report(result)
    assert together["ranks"] == ranks
    assert result.stderr.count("parameters") == 1
    assert len(Path("log.csv").read_text().splitlines()) == 21
    np.testing.assert_allclose(together["losses"], alone["losses"], rtol=1e-5, atol=1e-6)
    for ours, theirs in zip(together["epochs"], alone["epochs"], strict=True):
        assert ours.pop("held_out", {}) == pytest.approx(theirs.pop("held_out", {}), rel=1e-5)
        assert ours == pytest.approx(theirs, rel=1e-5)
    for name, array in saved_weights().items():
        np.testing.assert_allclose(array, expected[name], rtol=0, atol=1e-5)


def messages(result):
    assert result.returncode == 2
    lines = re.findall(r"^onnxrun: (.*)", result.stderr, re.M)
    return [line for line in lines if not line.startswith("training ")]


def test_one_ranks_failure_is_reported_once_and_ends_them_all(onnxrun, mpirun):
    own = [onnxrun.path, *LINE]
    (message,) = messages(mpirun("-n", 1, *own, ":", "-n", 1, *own, "--target", "absent.npy"))
    assert re.match("rank 1: .*absent.npy", message)
    save_npy("x.npy", np.where(np.arange(40)[:, None] == 39, np.nan, X))
    (message,) = messages(mpirun("-n", 2, *own, "--no-shuffle"))
    assert re.search("rank 1: sample 39 has a NaN .*: the loss is NaN at step 2", message)
    assert not Path("tuned.onnx").exists()


def test_ranks_with_different_data_or_flags_are_refused(onnxrun, mpirun):
    np.savez("fewer.npz", x=X[1:], y=LABELS[1:])
    own = [onnxrun.path, *LINE]
    fewer = [onnxrun.path, *LINE[:4], "-i", "fewer.npz", "--target", "y"]
    changed = [*own, "--target", save_npy("changed.npy", LABELS[::-1])]
    for other in (
        fewer,
        changed,
        [*own, "--lr", "1"],
        [*own, "--seed", "1"],
        [*own, "--freeze", "*.bias"],
    ):
        (message,) = messages(mpirun("-n", 1, *own, ":", "-n", 1, *other))
        assert "the ranks differ" in message


def children_of(process):
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return [int(child) for task in tasks for child in (task / "children").read_text().split()]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGUSR1])
def test_a_rank_that_is_stopped_ends_the_job_with_a_whole_checkpoint(onnxrun, mpirun, stop):
    line = ["-n", "2", onnxrun.path, *LINE, "--checkpoint", "run", "--checkpoint-every", "50"]
    with started([*MPIRUN, *line, "--steps", "2000000000", "--log", "log.csv"]) as process:
        wait_for_a_step(process)
        while not Path("run").exists():
            time.sleep(0.01)
        os.kill(max(children_of(process)), stop)
        assert process.wait(60) != 0
    steps = len(Path("log.csv").read_text().splitlines()) + 2
    resumed = report(mpirun(*line, "--steps", steps, "--resume", "--json"))
    assert resumed["earlier_steps"] >= 50
    unbroken = report(mpirun(*line[:-4], "--steps", steps, "--json"))
    assert resumed["losses"] == unbroken["losses"][resumed["earlier_steps"] :]


def test_mpi_is_not_loaded_without_mpirun(onnxrun):
    result = onnxrun(*LINE, env={"LD_DEBUG": "files"})
    assert "libjansson" in result.stderr
    assert "libmpi" not in result.stderr


def test_another_mpis_launcher_is_refused(onnxrun):
    assert_refused(onnxrun(*LINE, env={"PMI_SIZE": "2"}), "each process would train alone")


@pytest.mark.parametrize(
    "variables",
    [
        "SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_ID=0 SLURM_PROCID=0",
        "SLURM_NTASKS=4 SLURM_STEP_ID=3 SLURM_PROCID=0",
        "SLURM_NTASKS=4 SLURM_PROCID=2",
        "LOCAL_WORLD_SIZE=4 RANK=0",
    ],
)
def test_tasks_that_cannot_reach_one_another_are_refused(onnxrun, variables):
    result = onnxrun(*LINE, env=dict(pair.split("=") for pair in variables.split()))
    assert_refused(result, "4 processes", "would train alone")
    assert not Path("tuned.onnx").exists()


@pytest.mark.parametrize(
    "variables",
    [
        "SLURM_NTASKS=4 SLURM_PROCID=0",
        "SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_STEP_ID=4294967290",
        "SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_ID=0 SLURM_PROCID=0",
    ],
)
def test_one_process_of_a_larger_job_trains(onnxrun, variables):
    result = onnxrun(*LINE, "--json", env=dict(pair.split("=") for pair in variables.split()))
    assert report(result)["ranks"] == 1
