"""Stopping and resuming `train`, keeping its best model, and its log and plot."""

import csv
import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from cli_support import assert_refused, outputs_of, port, report, save_model, save_npy, succeeded
from onnx.helper import make_node
from PIL import Image
from training_task import (
    LABELS,
    LINE,
    X,
    classifier,
    cross_entropy,
    folder_contents,
    saved_weights,
    started,
    wait_for_a_step,
)

pytestmark = pytest.mark.usefixtures("task")

RELEASED = Path(__file__).resolve().parents[2] / "models" / "released"
RECIPE = "--batch 6 --accumulate 2 --lr 0.02 --lr head.*=0.05 --schedule cosine --warmup 3 --seed 5"
KEPT = "--checkpoint run.checkpoint"


def read_log(path="log.csv"):
    with Path(path).open(newline="") as stream:
        return [row | {"seconds": None} for row in csv.DictReader(stream)]


def results():
    return Path("tuned.onnx").read_bytes(), read_log(), Path("curve.svg").read_text()


def remove_results():
    for path in [*Path().glob("run.*"), Path("tuned.onnx"), Path("log.csv"), Path("curve.svg")]:
        path.unlink(missing_ok=True)


def wait_until(condition, process):
    while process.poll() is None and not condition():
        pass


def is_saving(process):
    """Whether it has a file open that has no name yet."""
    try:
        paths = [os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    except OSError:
        return False
    return any(path.startswith((f"{Path.cwd()}/#", f"{Path.cwd()}/.onnxrun-")) for path in paths)


def stop_within_a_save(process):
    """False if the save, or the run, ended first."""
    wait_until(lambda: is_saving(process), process)
    process.send_signal(signal.SIGSTOP)
    return is_saving(process)


def kill_until_it_ends(line):
    """Returns how often it was killed, and how often within a save."""
    moments = random.Random(0)
    kills = torn = 0
    while True:
        with started(line) as process:
            if kills % 2:
                torn += stop_within_a_save(process)
            else:
                time.sleep(moments.uniform(0, 0.01 + 0.001 * kills))
        if process.returncode == 0:
            return kills, torn
        assert process.returncode == -signal.SIGKILL
        kills += 1


@pytest.mark.parametrize("flags", ["", "--classes 3 --lora body* --keep-best"])
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_bits(onnxrun, flags):
    classifier(dropout=0.3)
    flags += f" {RECIPE} {KEPT} --epochs 150 --split 0.2 --log log.csv --plot curve.svg"
    succeeded(onnxrun(*LINE, *flags.split()))
    unbroken = results()
    line = [onnxrun.path, *LINE, *flags.split(), "--checkpoint-every", "2", "--resume"]
    # On a loaded machine a run may end before the test has had the time to kill it.
    for _ in range(20):
        remove_results()
        kills, torn = kill_until_it_ends(line)
        assert results() == unbroken
        assert not list(Path().glob(".onnxrun-partial-*"))
        if kills > 2 and torn > 0:
            return
    pytest.fail("no run was killed within a save")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_saves_a_checkpoint_that_resumes_exactly(onnxrun, train, stop):
    before = folder_contents()
    with started([onnxrun.path, *LINE, "--steps", "2000000000", "--json"]) as process:
        wait_for_a_step(process)
        process.send_signal(stop)
        assert process.wait(60) == (2 if stop == signal.SIGUSR1 else -stop)
        advice = r"interrupted; add --resume to go on after step (\d+) from tuned.onnx.checkpoint"
        done = int(re.search(advice, process.stderr.read())[1])
    assert folder_contents().keys() - before.keys() == {Path("tuned.onnx.checkpoint")}
    resumed = train(f"--steps {done + 3} --resume")
    assert (resumed["earlier_steps"], resumed["steps"]) == (done, 3)
    assert resumed["losses"] == train(f"--steps {done + 3}")["losses"][-3:]


def test_a_checkpoint_keeps_the_settings_that_are_not_given_again(train):
    flags = "--optimizer sgd --momentum 0.9 --batch 7 --freeze *.bias --lr 0.1 --lr body*=0.2"
    whole = train(f"{flags} --epochs 3")
    expected = Path("tuned.onnx").read_bytes()
    train(f"{flags} {KEPT} --steps 8")
    resumed = train(f"{KEPT} --resume --epochs 3")
    assert resumed["losses"] == whole["losses"][8:]
    assert resumed["epochs"] == whole["epochs"][1:]
    Path("tuned.onnx").unlink()
    assert train(f"{KEPT} --resume")["steps"] == 0
    assert Path("tuned.onnx").read_bytes() == expected


def test_forgetting_resume_does_not_lose_the_checkpoint(onnxrun, train):
    train(f"{KEPT} --steps 5")
    earlier = Path("run.checkpoint").read_bytes()
    assert "is now run.checkpoint.previous" in onnxrun(*LINE, *KEPT.split()).stderr
    assert Path("run.checkpoint.previous").read_bytes() == earlier


def test_a_disk_that_fills_loses_nothing(onnxrun, train):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    expected = train("--steps 9")["losses"]
    train(f"{KEPT} --steps 4")
    before = folder_contents()
    line = [*LINE, *KEPT.split(), "--steps", "9", "--resume", "--json"]
    result = onnxrun(*line, preexec_fn=limit_file_size)
    assert_refused(result, "cannot write run.checkpoint", "go on after step 4")
    assert folder_contents() == before
    assert report(onnxrun(*line))["losses"] == expected[4:]


def test_no_damage_to_a_checkpoint_changes_the_training_unnoticed(onnxrun, train):
    train(f"{KEPT} --steps 3")
    whole = Path("run.checkpoint").read_bytes()
    expected = train(f"{KEPT} --steps 5 --resume")["losses"]
    damaged = [whole[:size] for size in (0, 7, 100, len(whole) - 1)]
    for place in range(0, len(whole), 23):
        damaged.append(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
    for contents in damaged:
        Path("run.checkpoint").write_bytes(contents)
        result = onnxrun(*LINE, *KEPT.split(), "--steps", "5", "--resume", "--json")
        if result.returncode == 0:
            assert report(result)["losses"] == expected
        else:
            assert_refused(result, "run.checkpoint")
            assert Path("run.checkpoint").read_bytes() == contents


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--classes 3", "from another model"),
        ("--lora *", "from another model"),
        ("--seed 1", "made with --seed 0, and this run has 1"),
        ("--split 0.5", "made with --split 0,"),
        ("--output hidden", "made with --output left out, and this run has hidden"),
        ("--checkpoint newer", "version 7, and this release reads up to 2"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused(onnxrun, train, flags, cause):
    train(KEPT)
    newer = Path("run.checkpoint").read_bytes().replace(b'"version":"2"', b'"version":"7"')
    Path("newer").write_bytes(newer)
    assert_refused(onnxrun(*LINE, *KEPT.split(), "--resume", *flags.split()), cause)


def test_other_starting_weights_and_other_data_are_refused(onnxrun, train):
    train(KEPT)
    line = [*LINE, *KEPT.split(), "--resume", "--epochs", "2"]
    save_npy("x.npy", X[1:])
    save_npy("y.npy", LABELS[1:])
    assert_refused(onnxrun(*line), "training on 40 samples, and this data has 39")
    save_npy("x.npy", X)
    save_npy("y.npy", np.append(LABELS[:-1], (LABELS[-1] + 1) % 3))
    assert_refused(onnxrun(*line), "training on other data")
    save_npy("y.npy", LABELS)
    assert_refused(onnxrun(*line, "--scale", "2"), "training on other data")
    save_npy("x.npy", X + np.float32(np.arange(40) == 17)[:, None])
    assert_refused(onnxrun(*line), "training on other data")
    train("--lr 0.5")
    Path("tuned.onnx").replace("model.onnx")
    assert_refused(onnxrun(*line), "from another model")


def test_a_folder_of_images_may_move_but_not_change(onnxrun):
    def fill(folder, brightness):
        for number in range(6):
            path = Path(folder, "abc"[number % 3], f"{number}.bmp")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (3, 2), brightness + number).save(path)

    nodes = [make_node("Flatten", ["x"], ["flat"]), make_node("MatMul", ["flat", "w"], ["y"])]
    save_model(nodes, [port("x", ["n", 1, 2, 3])], [port("y", ["n", 3])], weights={"w": X[:6, :3]})
    line = [*LINE[:4], *KEPT.split(), "--resume", "--json", "--epochs"]
    fill("images", 0)
    succeeded(onnxrun(*line, 1, "-i", "images"))
    Path("images").rename("moved")
    assert report(onnxrun(*line, 2, "-i", Path("moved").resolve()))["earlier_steps"] == 1
    fill("moved", 100)
    assert_refused(onnxrun(*line, 3, "-i", "moved"), "training on other data")


@pytest.mark.parametrize(
    "flags", ["", "--classes 3", "--freeze body*", "--keep-best --split 0.3 --checkpoint-every 7"]
)
def test_a_run_that_was_saved_over_its_model_can_go_on(onnxrun, train, flags):
    flags += " --lr 0.3"
    expected = train(f"{flags} --epochs 12")["losses"]
    weights = saved_weights()
    line = [*LINE[:3], "model.onnx", *LINE[4:], *flags.split(), *KEPT.split(), "--resume", "--json"]
    losses = [x for n in (4, 8, 12) for x in report(onnxrun(*line, "--epochs", n))["losses"]]
    assert losses == expected
    np.testing.assert_equal(saved_weights("model.onnx"), weights)


def test_a_closed_pipe_ends_training_with_a_checkpoint(onnxrun, train):
    line = [onnxrun.path, *LINE, "--steps", "2000000000"]
    with started(line, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(60) == -signal.SIGPIPE
        done = int(re.search(r"go on after step (\d+)", process.stderr.read())[1])
    assert train(f"--steps {done + 1} --resume")["earlier_steps"] == done


@pytest.mark.parametrize("flags", ["", "--keep-best --split 0.2"])
@pytest.mark.parametrize("mishap", ["the name is taken", "the folder is gone"])
def test_a_save_that_fails_keeps_the_work_in_a_checkpoint(onnxrun, train, flags, mishap):
    flags += " --epochs 3"
    train(flags)
    expected = Path("tuned.onnx").read_bytes()
    Path("out").mkdir()
    os.mkfifo("slow.npy")
    line = [*LINE[:3], "out/tuned.onnx", *LINE[4:6], *flags.split(), "--target"]
    with started([onnxrun.path, *line, "slow.npy"]) as process:
        # The program has checked its outputs by the time that it reads its data.
        with Path("slow.npy").open("wb") as pipe:
            Path("out").rmdir() if mishap == "the folder is gone" else Path(
                "out/tuned.onnx"
            ).mkdir()
            pipe.write(Path("y.npy").read_bytes())
        assert process.wait(60) == 2
        advice = re.search(r"out/tuned.onnx.*; add (.*) to go on after", process.stderr.read())[1]
    Path("out").mkdir() if mishap == "the folder is gone" else Path("out/tuned.onnx").rmdir()
    assert report(onnxrun(*line, "y.npy", *advice.split(), "--json"))["earlier_steps"] > 0
    assert Path("out/tuned.onnx").read_bytes() == expected


@pytest.mark.parametrize("version", ["1", "2"])
def test_the_files_of_each_format_version_still_open(onnxrun, version):
    """Never make these files again: they stand for what users have stored."""
    shutil.copytree(RELEASED / version, ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())
    for name, run in expected["checkpoints"].items():
        line = ["train", "model.onnx", "-o", "tuned.onnx", "-i", "data.npz", "--target", "label"]
        line += [*run["flags"].split(), "--checkpoint", name, "--resume", "--epochs", "3"]
        resumed = report(onnxrun(*line, "--json"))
        assert resumed["earlier_steps"] == 5
        np.testing.assert_allclose(resumed["losses"], run["losses"], rtol=1e-4)
    adapted = ["model.onnx", "--adapters", "adapters.safetensors", "-i", "data.npz"]
    np.testing.assert_allclose(outputs_of(onnxrun, *adapted)[0][0], expected["logits"], atol=1e-5)


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_stored_checkpoint_of_merged_and_tied_weights_keeps_them_all(onnxrun, version):
    """Version 1 trained the norms as one, and the embedding apart from its transpose."""
    shutil.copytree(RELEASED / version / "merged", ".", dirs_exist_ok=True)
    line = ["train", "model.onnx", "-o", "tuned.onnx", "-i", "tokens.npy", "--loss", "causal-lm"]
    line += ["--checkpoint", "run.checkpoint", "--resume", "--json", "--steps"]
    expected = json.loads(Path("expected.json").read_text())
    assert report(onnxrun(*line, 3))["steps"] == 0
    (logits,) = outputs_of(onnxrun, "tuned.onnx", "-i", "tokens.npy")
    np.testing.assert_allclose(logits[0, 0], expected["logits"], atol=1e-5)
    assert report(onnxrun(*line, 4))["losses"] == pytest.approx([expected["loss"]], rel=1e-5)


def test_stored_adapters_of_version_3_still_open(onnxrun):
    """They match a module by the end of its name, and standardize the input."""
    shutil.copytree(RELEASED / "3", ".", dirs_exist_ok=True)
    (logits,) = outputs_of(
        onnxrun, "model.onnx", "--adapters", "adapters.safetensors", "-i", "data.npz"
    )
    np.testing.assert_allclose(
        logits[0], json.loads(Path("expected.json").read_text())["logits"], atol=1e-5
    )


# ---- The best model ----


@pytest.mark.parametrize("measure", ["loss", "accuracy"])
def test_patience_ends_training_and_the_best_model_is_kept(onnxrun, train, measure):
    wrong = np.where(np.arange(40) % 2, LABELS, (LABELS + 1) % 3)
    np.savez("held.npz", x=X, label=wrong)
    flags = "--epochs 99 --lr 0.05 --eval-input held.npz --eval-target label --patience 4"
    result = train(f"{flags} --keep-best --best-by {measure} {KEPT}")
    scores = [epoch["held_out"] for epoch in result["epochs"]]
    best = np.argmin([x["loss"] if measure == "loss" else -x["accuracy"] for x in scores])
    assert result["stopped_early"]
    assert len(scores) == best + 5
    assert result["best_step"] == result["epochs"][best]["step"]
    (logits,) = outputs_of(onnxrun, "tuned.onnx", "-i", "x.npy")
    assert cross_entropy(logits, wrong) == pytest.approx(scores[best]["loss"], rel=1e-5)
    kept = saved_weights()
    assert train(f"{flags} --keep-best --best-by {measure} {KEPT} --resume")["steps"] == 0
    np.testing.assert_equal(saved_weights(), kept)


def test_a_split_gives_validation_samples_that_are_never_trained_on(train):
    save_npy("y.npy", 2.0 ** np.arange(20)[:, None].repeat(3, 1))
    save_npy("x.npy", np.zeros((20, 6), np.float32))

    def members(seed):
        flags = f"--loss l1 --lr 0 --split 0.25 --batch 1 --epochs 2 --seed {seed} --classes 3"
        result = train(flags)
        trained = {round(np.log2(loss)) for loss in result["losses"] if loss > 3}
        assert result["steps"] == 30
        held = 5 * result["epochs"][0]["held_out"]["loss"]
        assert held + 15 * result["epochs"][0]["loss"] == pytest.approx(2**20, abs=20)
        return trained

    assert members(1) == members(1) != members(2)


# ---- Seeing it ----


def test_the_logs_have_a_line_for_each_step(train):
    flags = "--epochs 2 --batch 16 --split 0.2 --schedule linear --lr 0.1"
    result = train(f"{flags} --log log.jsonl")
    lines = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    assert [line["loss"] for line in lines] == pytest.approx(result["losses"])
    assert [(line["step"], line["epoch"]) for line in lines] == [(1, 1), (2, 1), (3, 2), (4, 2)]
    assert [line["learning_rate"] for line in lines] == pytest.approx([0.1, 0.075, 0.05, 0.025])
    assert lines[1]["held_out_loss"] == pytest.approx(result["epochs"][0]["held_out"]["loss"])
    train(f"{flags} --log log.csv")
    rows = [{key: float(cell) for key, cell in row.items() if cell} for row in read_log()]
    assert rows == [{key: line[key] for key in line if key != "seconds"} for line in lines]


@pytest.mark.parametrize(("steps", "points"), [(1, 1), (300, 300), (1000, 250)])
def test_the_plot_shows_the_loss_falling_and_the_accuracy_rising(train, steps, points):
    train(f"--steps {steps} --lr 0.01 --split 0.2 --plot curve.svg")
    lines = ElementTree.parse("curve.svg").iter("{http://www.w3.org/2000/svg}polyline")
    loss, _, accuracy, _ = (
        np.array([spot.split(",") for spot in line.get("points").split()], float) for line in lines
    )
    assert len(loss) == len(accuracy) == points
    assert ((loss >= 0) & (loss <= [460, 330])).all()
    assert steps == 1 or (loss[-1, 1] > loss[0, 1] and accuracy[-1, 1] < accuracy[0, 1])


def test_memory_stays_flat_over_ten_thousand_steps(faulty):
    def heap_bytes(steps):
        flags = f"--steps {steps} --split 0.2 --batch 4 --log log.csv --plot curve.svg -q {KEPT}"
        # glibc counts the free blocks in a thread's cache as being in use.
        uncached = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
        result = faulty(*LINE, *flags.split(), "--checkpoint-every", "500", env=uncached)
        succeeded(result)
        return int(re.search(r"heap bytes: (\d+)", result.stderr)[1])

    few = heap_bytes(2000)
    assert few > 0
    assert heap_bytes(12000) - few < 10000, "a byte for each step"
