"""Einsum against NumPy, on chosen and on random equations."""

import numpy as np
import pytest
from small_models import assert_gives, assert_refused, floats, model, node, save

EQUATIONS = [
    ("ij,jk", (2, 3), (3, 4)),
    ("ba", (2, 3)),
    ("aB,Bc,Z", (2, 3), (3, 4), (5,)),
    ("ii", (4, 4)),
    ("iii->i", (3, 3, 3)),
    ("ijij->ji", (2, 3, 2, 3)),
    ("iji,jkk->ki", (2, 3, 2), (3, 4, 4)),
    (" b h q d , b h k d -> b h q k ", (2, 3, 4, 5), (2, 3, 6, 5)),
    ("...ij,...jk", (5, 1, 2, 3), (4, 3, 2)),
    ("i...j,j...->...i", (2, 4, 5, 3), (3, 1, 5)),
    ("...,...", (), (3,)),
    (",i,->i", (), (3,), ()),
    ("i,j", (2,), (3,)),
    ("ij,ij->", (2, 1), (1, 3)),
    ("ij,jk,kl,lm->mi", (2, 3), (3, 4), (4, 5), (5, 2)),
    ("i,i,i", (1,), (1,), (4,)),
    ("ij,jk", (2, 0), (0, 3)),
    ("ii,j->ij", (0, 0), (2,)),
]


def einsum_model(equation, inputs, **options):
    return model([node("Einsum", " ".join(inputs), equation=equation)], inputs, **options)


def operands(shapes):
    return {f"x{i}": floats(*shape, seed=i) for i, shape in enumerate(shapes)}


def random_equation(seed):
    random = np.random.default_rng(seed)
    sizes = {label: int(random.integers(1, 4)) for label in "abcDE"}
    terms = [
        "".join(random.choice(list(sizes), random.integers(0, 5)))
        for _ in range(random.integers(1, 5))
    ]
    kept = [label for label in sorted(set("".join(terms))) if random.random() < 0.5]
    output = "->" + "".join(random.permutation(kept)) if seed % 3 else ""
    return (",".join(terms) + output, *(tuple(sizes[label] for label in term) for term in terms))


@pytest.mark.parametrize("case", EQUATIONS + [random_equation(seed) for seed in range(60)], ids=str)
def test_equation_agrees_with_numpy(onnxrun, tmp_path, case):
    equation, *shapes = case
    inputs = operands(shapes)
    expected = np.einsum(equation, *inputs.values())
    assert_gives(onnxrun, tmp_path, einsum_model(equation, inputs), (inputs, [expected]))


def test_an_ellipsis_that_the_output_lacks_is_summed(onnxrun, tmp_path):
    inputs = operands([(2, 3, 4)])
    expected = inputs["x0"].sum((0, 1))
    assert_gives(onnxrun, tmp_path, einsum_model("...i->i", inputs), (inputs, [expected]))


def test_integers_are_exact(onnxrun, tmp_path):
    inputs = {"a": np.int64([[2**40 + 1, 3]]), "b": np.int64([2**20 + 1, -5])}
    expected = inputs["a"] @ inputs["b"]
    assert_gives(onnxrun, tmp_path, einsum_model("ij,j", inputs), (inputs, [expected]))


def test_a_contraction_is_one_matmul(onnxrun, tmp_path):
    proto = einsum_model("bqhd,bkhd->bhqk", operands([(2, 5, 3, 8), (2, 6, 3, 8)]))
    result = onnxrun("inspect", save(tmp_path, proto), "--ir")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("matmul") == 1
    assert "multiply" not in result.stdout


@pytest.mark.parametrize(
    ("equation", "shapes", "cause"),
    [
        ("ij,jk", [(2, 3)], "more terms"),
        ("ij->i", [(2, 3), (3,)], "fewer terms"),
        ("ijk", [(2, 3)], "names 3 axes of input 0"),
        ("i", [(2, 3)], "names 1 axes of input 0"),
        ("i" * 200, [(2, 3)], "axes of input 0"),
        ("i1", [(2, 3)], "letters and one ellipsis"),
        ("...i...", [(2, 3)], "letters and one ellipsis"),
        ("ij-", [(2, 3)], "letters and one ellipsis"),
        ("ij->k", [(2, 3)], "label k is in no input"),
        ("ij->ii", [(2, 3)], "label i twice"),
        ("ij->i,j", [(2, 3)], "goes on after its output"),
        ("ii", [(2, 3)], "labelled i differ in size"),
        ("ij,jk", [(2, 3), (4, 2)], "j stands for both the sizes 3 and 4"),
        ("...,...", [(2,), (3,)], "... stands for both the sizes 2 and 3"),
        ("abcdefg,hijklmn", [(1,) * 7] * 2, "rank 14"),
        ("abcdefgz,zhijklmn", [(1,) * 8] * 2, "rank"),
    ],
)
def test_a_bad_equation_is_refused_with_its_cause(onnxrun, tmp_path, equation, shapes, cause):
    assert_refused(onnxrun, save(tmp_path, einsum_model(equation, operands(shapes))), cause)
