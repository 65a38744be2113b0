"""A short run of compare_random_graphs.py, and proof that it can see a fault."""

import numpy as np
import pytest
from graph_comparison import available_isas, by_reference, report_on, run_difference, shrunk
from graph_generator import generate


@pytest.mark.parametrize("first", range(0, 250, 50))
def test_the_optimised_path_agrees_with_the_reference(first):
    isas = available_isas()
    assert isas
    reports = {seed: report_on(generate(seed), isas) for seed in range(first, first + 50)}
    found = [f"seed {seed}: {report}" for seed, report in reports.items() if report]
    assert not found, "\n\n".join(found)


def test_a_seed_always_gives_the_same_case():
    assert str(generate(7)) == str(generate(7)) != str(generate(8))


def test_noise_seldom_excuses_an_error_of_one_in_a_thousand():
    seen = []
    for case in map(generate, range(40)):
        wanted = by_reference(case)[0]
        for name, array in wanted.items():
            if array.dtype == np.float32 and (np.isfinite(array) & (abs(array) > 0.1)).any():
                seen.append(run_difference(case, 0, {name: array * 1.001}, {name: array}))
    assert sum(map(bool, seen)) > 0.95 * len(seen) > 30


def test_a_failure_shrinks_to_its_cause():
    def has_matmul(case):
        return any(node.op_type == "MatMul" for node in case.nodes)

    case = next(case for case in map(generate, range(99)) if has_matmul(case) and case.nodes[9:])
    small = shrunk(case, has_matmul)
    assert ([node.op_type for node in small.nodes], len(small.runs)) == (["MatMul"], 1)
    assert by_reference(small)
