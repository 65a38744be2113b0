"""What the official cases of FlexAttention leave out."""

import pytest
from onnx.reference import ReferenceEvaluator
from small_models import PREVIEW, assert_gives, assert_refused, floats, graph, model, node, save


def feed(batch=2, queries=3, keys=5, heads=4):
    return {
        "q": floats(batch, heads, queries, 8),
        "k": floats(batch, 2, keys, 8),
        "v": floats(batch, 2, keys, 6),
    }


def modifier(operator, inputs="s", **attributes):
    body = graph([node(operator, inputs, "t", **attributes)], outputs="t")
    body.input.add(name="s")
    return body


def flex(inputs, shapes=None, weights=None, **attributes):
    nodes = [node("FlexAttention", "q k v", domain=PREVIEW, **attributes)]
    return model(nodes, inputs, weights=weights, shapes=shapes)


def test_one_plan_serves_every_length_and_a_subgraph_sees_outer_values(onnxrun, tmp_path):
    shapes = {"q": ["b", 4, "m", 8], "k": ["b", 2, "n", 8], "v": ["b", 2, "n", 6]}
    slopes = {"slopes": floats(4, 1, 1)}
    outer, inner = modifier("Mul", "s slopes"), modifier("Mul", "s slopes")
    inner.initializer.extend(graph([], weights=slopes).initializer)
    oracle = ReferenceEvaluator(flex(feed(), shapes, score_mod=inner, prob_mod=modifier("Sqrt")))
    runs = [(inputs, oracle.run(None, inputs)) for inputs in (feed(), feed(3, 7, 2), feed(4, 2, 9))]
    proto = flex(feed(), shapes, slopes, score_mod=outer, prob_mod=modifier("Sqrt"))
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        (flex(feed(heads=3)), "do not suit each other"),
        (flex(feed(), softmax_precision=7), "must be a floating type"),
        (flex(feed(), score_mod=modifier("Transpose")), "score_mod must keep the type and shape"),
        (flex(feed(), prob_mod=modifier("Cast", to=11)), "prob_mod must keep the type and shape"),
        (flex(feed(), prob_mod=graph([], outputs="q")), "has 0 inputs and 1 outputs"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_refusal_names_its_cause(onnxrun, tmp_path, proto, cause):
    assert_refused(onnxrun, save(tmp_path, proto), cause)
