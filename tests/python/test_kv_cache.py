"""A carried KV cache is updated in place, however the model spells that."""

import numpy as np
import pytest
from kv_caches import SPELLINGS, build, check_decoding, first_caches, new_inputs
from small_models import floats, integers, model, node

import onnxrun


@pytest.mark.parametrize("name", SPELLINGS)
def test_decoding_matches_onnxruntime_and_never_copies_the_cache(name):
    check_decoding(name)


@pytest.mark.parametrize("name", ["grouped-fixed", "scattered"])
def test_the_unused_part_of_a_cache_may_hold_anything_and_the_callers_is_not_written(name):
    spelling = SPELLINGS[name]
    loaded = onnxrun.Model(build(spelling).SerializeToString())
    clean = first_caches(spelling)
    dirty = {cache: x + np.nan for cache, x in clean.items()}
    results = []
    for caches in (clean, dirty):
        context = onnxrun.Context(loaded, carry={f"new_{cache}": cache for cache in caches})
        context.run(new_inputs(spelling, 0, 20) | caches)
        results.append([context.run(new_inputs(spelling, past, 1))["y"] for past in (20, 21)])
    assert np.isfinite(results).all()
    np.testing.assert_array_equal(*results)
    assert all(np.isnan(x).all() for x in dirty.values())


def test_a_scatter_does_not_overwrite_what_is_still_to_be_read():
    nodes = [node("TensorScatter", "ring x at", "next", mode="circular"), node("Sub", "next ring")]
    ring = floats(1, 4, 3)
    feed = {"x": floats(1, 1, 3), "at": integers(0)}
    loaded = onnxrun.Model(
        model(nodes, feed | {"ring": ring}, "y next", opset=24).SerializeToString()
    )
    context = onnxrun.Context(loaded, carry={"next": "ring"})
    for at in range(7):
        x = floats(1, 1, 3, seed=at + 1)
        change = context.run({"x": x, "at": integers(at)} | ({} if at else {"ring": ring}))["y"]
        before, ring = ring, ring.copy()
        ring[:, at % 4] = x
        np.testing.assert_array_equal(change, ring - before)


@pytest.mark.parametrize(("heads", "groups"), [(3, 2), (1, 4), (2, 0)])
def test_query_heads_that_do_not_fall_into_groups_are_refused(heads, groups):
    feed = {"q": floats(1, heads, 2, 4), "k": floats(1, groups, 5, 4)}
    proto = model([node("Attention", "q k k")], feed, opset=23)
    cause = f"the {heads} query heads are not a multiple of the {groups} key heads"
    with pytest.raises(onnxrun.Error, match=cause):
        onnxrun.Model(proto.SerializeToString()).run(feed)
