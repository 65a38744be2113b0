"""Runs what the fuzzers start from and what they have found, and models with extreme numbers."""

import re
from pathlib import Path

import onnx
import pytest
from extremes import variants

FINDINGS = Path(__file__).parent / "findings"
TARGETS = [
    "model",
    "npy",
    "safetensors",
    "idx",
    "csv",
    "wav",
    "checkpoint",
    "tensor",
    "image",
    "tokenizer",
]


def one_of_each_kind(folder):
    """Cases that differ only in their data or in their types share the start of their names."""
    kinds = {}
    for path in sorted(folder.iterdir()):
        if "expanded" not in path.name:
            kinds.setdefault(tuple(re.split("[_-]", path.name)[:3]), path)
    return list(kinds.values())


@pytest.mark.parametrize("target", TARGETS)
def test_most_seeds_go_all_the_way_through_their_target(replay, seeds, target):
    outcomes = replay(target, sorted((seeds / target).iterdir()))
    assert sum(status == 0 for status, _ in outcomes.values()) > len(outcomes) / 2, outcomes


@pytest.mark.parametrize("target", sorted(path.name for path in FINDINGS.iterdir()))
def test_what_once_broke_a_target_no_longer_does(replay, target):
    assert replay(target, sorted((FINDINGS / target).iterdir()))


def test_extreme_indices_sizes_and_attributes_do_no_harm(replay, seeds, tmp_path):
    for seed in one_of_each_kind(seeds / "model"):
        if replay("model", [seed])[seed][0] == 0:
            for number, content in enumerate(variants(seed)):
                (tmp_path / f"{seed.name}-{number}").write_bytes(content)
    statuses = [status for status, _ in replay("model", sorted(tmp_path.iterdir())).values()]
    assert 0 < statuses.count(0) < len(statuses)


def test_every_operator_survives_the_failure_of_each_allocation(replay, seeds):
    outcomes = replay("model", one_of_each_kind(seeds / "model"))
    by_operator = {}
    for path in (path for path, (status, _) in outcomes.items() if status == 0):
        if len(nodes := onnx.load(path).graph.node) == 1:
            by_operator.setdefault(nodes[0].op_type, path)
    assert len(replay("oom", list(by_operator.values()))) > 180


SUBROUTINES = {
    "growing": """y, rows = Loop (five, "", x) <body = b (int64 i, bool going, float[] h)
        => (bool go_on, float[] next, float[] row) {
            go_on = Identity (going) next = Concat <axis = 0> (h, x) row = ReduceSum (next)
        }> z = Neg (rows)""",
    "ragged": """items = SequenceConstruct (x)
        all = Loop (five, "", items) <body = b (int64 i, bool going, seq(float[]) s)
            => (bool go_on, seq(float[]) next) {
                go_on = Identity (going) last = SequenceAt (s, i) more = Concat <axis = 0> (last, x)
                next = SequenceInsert (s, more)
            }>
        y = ConcatFromSequence <axis = 0> (all) z = Identity (all)""",
    "branches": " ".join(
        f"""{result}_sum = ReduceSum ({given}) {result}_is = IsNaN ({result}_sum)
        {result} = If ({result}_is) <then_branch = t () => (float[] a) {{ a = Neg ({given}) }},
            else_branch = e () => (float[] b) {{ b = Tile ({given}, many) }}>"""
        for given, result in ("xw", "wy", "yz")
    ),
}


def test_subroutines_survive_the_failure_of_each_allocation(replay, tmp_path):
    for name, nodes in SUBROUTINES.items():
        text = f"""<ir_version: 10, opset_import: ["" : 21]>
            g (float[3] x) => (y, z) <int64 five = {{5}}, int64[1] many = {{24}}> {{ {nodes} }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / f"{name}.onnx")
    paths = sorted(tmp_path.iterdir())
    assert [status for status, _ in replay("model", paths).values()] == [0] * len(paths)
    assert len(replay("oom", paths)) == len(paths)
