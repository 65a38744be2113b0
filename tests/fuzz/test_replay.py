"""Runs what the fuzzers start from and what they have found, and models with extreme numbers."""

import re
from pathlib import Path

import onnx
import pytest
from extremes import variants

FINDINGS = Path(__file__).parent / "findings"
TARGETS = ["model", "npy", "safetensors", "idx", "csv", "wav", "checkpoint", "tensor", "image"]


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
