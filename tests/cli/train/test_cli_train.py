"""`onnxrun train`: its data, its reports, and what it leaves on the disk."""

import fcntl
import gzip
import json
import os
import pty
import re
import struct
import termios
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    BUILTIN,
    assert_refused,
    idx_bytes,
    outputs_of,
    report,
    save_npy,
    succeeded,
)
from sklearn.metrics import f1_score
from training_task import (
    LABELS,
    LINE,
    WEIGHTS,
    X,
    changed_weights,
    classifier,
    cross_entropy,
    first_logits,
    folder_contents,
    saved_weights,
)

pytestmark = pytest.mark.usefixtures("task")


def test_the_report_has_a_loss_for_each_step(train):
    result = train("--epochs 20 --batch 16 --lr 0.05 --no-shuffle")
    assert result["steps"] == len(result["losses"]) == 60
    assert result["losses"][0] == pytest.approx(cross_entropy(first_logits(X[:16]), LABELS[:16]))
    assert [epoch["step"] for epoch in result["epochs"]] == list(range(3, 61, 3))
    assert result["epochs"][0]["loss"] == pytest.approx(
        np.average(result["losses"][:3], weights=[16, 16, 8])
    )
    assert result["epochs"][-1]["accuracy"] > 0.9
    assert result["step_ms"] > 0
    assert (result["ranks"], result["trained_parameters"]) == (1, 48)
    assert changed_weights() == set(WEIGHTS)


def test_a_schedule_and_a_short_batch_compile_nothing(train):
    assert train("--epochs 3 --batch 16 --schedule cosine --warmup 2")["compiles"] == 1


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        ("", 2),
        ("--steps 1", 1),
        ("--steps 7", 7),
        ("--steps 7 --epochs 1", 7),
        ("--steps 7 --batch 4 --accumulate 3", 7),
        ("--epochs 2 --batch 5 --accumulate 2", 8),
        ("--epochs 3 --batch 1000", 3),
    ],
)
def test_the_number_of_steps(train, flags, steps):
    result = train(flags)
    assert result["steps"] == len(result["losses"]) == result["epochs"][-1]["step"] == steps


def test_a_fixed_batch_size_is_the_default(train):
    classifier(batch=8)
    assert train()["steps"] == 5


@pytest.mark.parametrize(("dropout", "flags"), [(0.0, ""), (0.5, "--no-shuffle")])
def test_the_seed_decides_shuffling_and_dropout(train, dropout, flags):
    classifier(dropout=dropout)
    first, again, other = (train(f"{flags} --seed {seed}")["losses"] for seed in (1, 1, 2))
    assert first == again != other
    plain = train("--no-shuffle --no-dropout --seed 2")["losses"][0]
    assert plain == pytest.approx(cross_entropy(first_logits(X[:32]), LABELS[:32]))


@pytest.mark.parametrize(
    ("flags", "trained"),
    [
        ("--train head.*", {"head.weight", "head.bias"}),
        ("--freeze head.*", {"body.weight"}),
        ("--train *.weight --train head.bias --freeze body*", {"head.weight", "head.bias"}),
    ],
)
def test_what_is_listed_as_trained_is_what_changes(onnxrun, train, flags, trained):
    listing = ["train", "model.onnx", "--list", *flags.split()]
    parameters = report(onnxrun(*listing, "--json"))["parameters"]
    assert {entry["name"] for entry in parameters if entry["trained"]} == trained
    assert set(re.findall(r"^train .* (\S+)$", succeeded(onnxrun(*listing)), re.M)) == trained
    train(flags)
    assert changed_weights() == trained


def test_a_group_has_its_own_rate_and_decay(train):
    def movement(flags):
        train(f"--optimizer sgd --steps 1 --schedule linear --warmup 4 {flags}")
        return {name: array - WEIGHTS[name] for name, array in saved_weights().items()}

    plain = movement("--lr 0.1")
    grouped = movement("--lr head.*=0.3 --lr 0.1 --lr *.bias=0 --weight-decay body.*=2")
    decay = 0.1 / 4 * 2 * WEIGHTS["body.weight"]
    np.testing.assert_allclose(grouped["body.weight"], plain["body.weight"] - decay, atol=1e-6)
    np.testing.assert_allclose(grouped["head.weight"], 3 * plain["head.weight"], atol=1e-6)
    assert not grouped["head.bias"].any()


def test_the_loss_may_be_an_inner_tensor(onnxrun):
    line = [*LINE[:6], "--loss", "output", "--output", "hidden", "--no-shuffle", "--train", "body*"]
    losses = report(onnxrun(*line, "--json"))["losses"]
    assert losses[0] == pytest.approx((X[:32] @ WEIGHTS["body.weight"]).mean(), abs=1e-6)
    assert changed_weights() == {"body.weight"}


def test_validation_data_is_evaluated_after_each_epoch_and_changes_nothing(onnxrun, train):
    np.savez("held.npz", x=X[:11], label=LABELS[:11])
    flags = "--steps 8 --batch 16 --lr 0.05 --schedule linear"
    alone = train(flags)
    result = train(f"{flags} --eval-input held.npz --eval-target held.npz:label")
    assert result["losses"] == alone["losses"]
    assert [epoch["step"] for epoch in result["epochs"] if "held_out" in epoch] == [3, 6, 8]
    (logits,) = outputs_of(onnxrun, "tuned.onnx", "-i", "held.npz")
    expected = {
        "loss": cross_entropy(logits, LABELS[:11]),
        "accuracy": np.mean(logits.argmax(1) == LABELS[:11]),
        "f1": f1_score(LABELS[:11], logits.argmax(1), average="macro"),
    }
    assert result["epochs"][-1]["held_out"] == pytest.approx(expected, rel=1e-5)


def test_gzipped_idx_bytes_are_scaled_and_given_their_channel(onnxrun):
    pixels = np.random.default_rng(0).integers(256, size=(6, 28, 28), dtype=np.uint8)
    Path("pixels.gz").write_bytes(gzip.compress(idx_bytes(pixels)))
    Path("labels.gz").write_bytes(gzip.compress(idx_bytes(np.arange(6, dtype=np.uint8))))
    save_npy("floats.npy", pixels[:, None] / 255)
    line = ["train", BUILTIN, "-o", "tuned.onnx", "--target", "labels.gz", "--json", "-i"]
    expected = report(onnxrun(*line, "floats.npy"))["losses"]
    for scale in ("1/255", "image=0.00392156863"):
        scaled = onnxrun(*line, "pixels.gz", "--scale", scale)
        assert report(scaled)["losses"] == pytest.approx(expected, rel=1e-4)
        assert "--scale" not in scaled.stderr
    assert "add --scale 1/255" in onnxrun(*line, "pixels.gz").stderr


def test_the_profile_and_the_plan_are_the_steps_and_not_the_evaluations(onnxrun, train):
    flags = "--steps 4 --profile --plan"
    alone = train(flags)
    result = train(f"{flags} --eval-input x.npy --eval-target y.npy")
    assert result["plan"] == alone["plan"]
    assert [step["node"] for step in result["profile"]] == [x["node"] for x in alone["profile"]]
    assert sum(step["share"] for step in result["profile"]) == pytest.approx(1)
    text = succeeded(onnxrun(*LINE, *flags.split()))
    assert alone["plan"] in text
    assert "By kernel:" in text
    assert sum(step["ms"] for step in train("--steps 1 --profile")["profile"]) > 0


@pytest.mark.parametrize(("steps", "traced"), [(1, 1), (4, 3), (30, 20)])
def test_the_trace_has_the_first_steps_after_the_one_that_warms_up(train, steps, traced):
    train(f"--steps {steps} --trace trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert sum("args" not in event for event in events) == traced
    assert sum(event["name"] == "matmul" for event in events) >= traced


# ---- Progress ----

METRICS = r"9/9  loss [\d.]+  accuracy [\d.]+%  [\d.]+ samples/s  0:00 left"


def test_without_a_terminal_progress_is_a_few_plain_lines(onnxrun):
    result = onnxrun(*LINE, "--steps", "9", "--batch", "8")
    assert re.search(rf"^step {METRICS}$", result.stderr, re.M)
    assert result.stderr.replace("\n", "").isprintable()
    lines = succeeded(result).splitlines()
    assert re.fullmatch(r"epoch 1, step 5: loss [\d.]+, accuracy [\d.]+%", lines[0])
    assert lines[2].startswith("saved tuned.onnx after 9 steps")
    assert not onnxrun(*LINE, "--quiet").stderr


@pytest.mark.parametrize("columns", [120, 30])
def test_a_terminal_gets_a_bar_that_fits_and_is_then_erased(onnxrun, columns):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    succeeded(onnxrun(*LINE, "--steps", "9", stderr=terminal, env={"TERM": "xterm"}))
    os.write(terminal, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    *frames, last, after = shown.decode().split("\r\x1b[K")[1:]
    assert after == "$"
    assert all(len(frame) < columns for frame in [*frames, last])
    assert re.fullmatch(rf"\[=+\] {METRICS}" if columns > 80 else r"9/9  loss .*", last)


# ---- Failures ----


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target short.npy", "short.npy has 39 samples, but x.npy has 40"),
        ("--target scalar.npy", "scalar.npy is a scalar"),
        ("--target wild.npy", "label"),
        ("--target absent.npy", "absent.npy: No such file"),
        ("--train neck*", '"neck*"'),
        ("--freeze neck*", "--list shows the parameters"),
        ("--freeze *", "train"),
        ("--output nowhere", '"nowhere"'),
        ("--output a --output b", "give --output once"),
        ("--output hidden --train head*", "head."),
        ("--loss mse", "target"),
        ("--loss output", "--loss output takes no --target"),
        ("--loss hinge", "expects cross-entropy|"),
        ("--momentum 0.9", "--momentum needs --optimizer sgd"),
        ("--optimizer sgd --nesterov", "--nesterov needs --optimizer sgd with --momentum"),
        ("--optimizer sgd --betas 0.5,0.5", "--betas needs --optimizer adam"),
        ("--loss l1 --ignore-index 0", "--ignore-index needs --loss cross-entropy"),
        ("--betas 0.9", "two numbers"),
        ("--betas 0.9,1.5", "--betas: "),
        ("--label-smoothing 2", "--label-smoothing: "),
        ("--warmup -1", "--warmup: "),
        ("--lr -1", "a number, 0 or more"),
        ("--steps 0", "a whole number from 1"),
        ("--nesterov=1", "takes no value"),
        ("--scale 1/0", "such as 0.5 or 1/255"),
        ("--scale z=2", "matches no floating-point input"),
        ("--lr neck*=1", "--list shows the parameters"),
        ("--lr head*=fast", "or GLOB=NUMBER"),
        ("--split 1", "a fraction between 0 and 1"),
        ("--split 0.001", "leaves one part of the 40 samples empty"),
        ("--split 0.5 --eval-input x.npy", "choose one"),
        ("--patience 2", "--patience needs validation data"),
        ("--keep-best", "--keep-best needs validation data"),
        ("--split 0.5 --best-by loss", "--best-by needs --keep-best or --patience"),
        ("--features hidden", "--features needs --classes"),
        ("--classes 3 --features hiden", 'did you mean "hidden"'),
        ("--classes 3 --pool first", "--pool needs --features"),
        ("--classes 2", "the model has 2 classes"),
        ("--lora-rank 2", "--lora-rank needs --lora"),
        ("--lora neck*", 'the first has the weight "body.weight"'),
        ("--lora * --lora-alpha 0", "must be more than 0"),
        ("--save-adapters a.safetensors", "--save-adapters needs --lora"),
        ("-o a.safetensors", "use --save-adapters"),
        ("--adapters x.npy", "not a file of adapters"),
        ("--log log.txt", "must end in .csv"),
        ("--checkpoint model.onnx", "which is the model"),
        ("--checkpoint tuned.onnx", "they must differ"),
        ("--checkpoint ./x.npy", "which is read for -i"),
        ("--checkpoint absent/run", "cannot write absent/run"),
        ("--random-flip", "need a folder"),
        ("--eval-input x.npy", "needs --eval-target"),
        ("--eval-target y.npy", "--eval-input [NAME=]FILE"),
        ("--eval-input x.npy --eval-target wild.npy", "the validation data: "),
        ("--eval-input cat.png", "cat.png is no tensor file"),
        ("--eval-input none.npy --eval-target none.npy", "none.npy has no samples"),
    ],
)
def test_bad_input_is_explained_and_saves_nothing(onnxrun, flags, cause):
    save_npy("short.npy", LABELS[1:])
    save_npy("scalar.npy", np.int64(1))
    save_npy("wild.npy", np.full(40, 3))
    save_npy("none.npy", X[:0])
    before = folder_contents()
    assert_refused(onnxrun(*LINE, *flags.split()), cause)
    if cause.startswith("the validation data: "):
        # It was read after an epoch, whose work is kept.
        Path("tuned.onnx.checkpoint").unlink()
    assert folder_contents() == before


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("-o", "needs -o OUT.onnx"), ("-i", 'missing input "x"'), ("--target", "needs --target")],
)
def test_a_missing_flag_is_asked_for(onnxrun, flag, cause):
    place = LINE.index(flag)
    assert_refused(onnxrun(*LINE[:place], *LINE[place + 2 :]), cause)


@pytest.mark.parametrize("path", ["absent/tuned.onnx", ".", "x.npy/tuned.onnx", "link", "loop"])
def test_an_output_that_cannot_be_written_is_found_before_training(onnxrun, path):
    Path("link").symlink_to("absent/tuned.onnx")
    Path("loop").symlink_to("loop")
    result = onnxrun(*LINE, "-o", path)
    assert_refused(result, f"cannot write {path}: ")
    assert len(result.stderr.splitlines()) == 1


def test_the_output_may_be_the_model(onnxrun):
    before = folder_contents()
    succeeded(onnxrun(*LINE, "-o", "model.onnx"))
    assert changed_weights("model.onnx") == set(WEIGHTS)
    assert folder_contents().keys() == before.keys()


def test_a_nan_loss_names_its_step_and_harms_no_file(onnxrun):
    save_npy("x.npy", np.where(np.arange(40)[:, None] == 20, np.nan, X))
    before = folder_contents()
    result = onnxrun(*LINE, "-o", "model.onnx", "--batch", "8", "--no-shuffle")
    assert_refused(result, "step 3", "go on after step 2 from model.onnx.checkpoint")
    Path("model.onnx.checkpoint").unlink()
    assert folder_contents() == before
