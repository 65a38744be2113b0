"""The layers of language models on the GPU."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from mixtures import EXPERTS, GPT_OSS, HIDDEN, by_numpy, mixture, tokens, weights_for
from small_models import MICROSOFT, by_onnxruntime, floats, model, node, save, write_data_sets


def counters(gpu, folder, proto, runs):
    path = save(folder, proto)
    write_data_sets(folder, runs)
    result = gpu("validate", path, "--json", "--stats", "--rtol", "1e-4", "--atol", "1e-5")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)["stats"]


@pytest.mark.parametrize("operator", ["MoE", "QMoE"])
def test_one_plan_mixes_experts_for_any_routing(gpu, tmp_path, operator):
    feeds = [tokens(5), tokens(1), tokens(9)]
    feeds[2]["logits"][:, 2] += 9
    shapes = {"x": ["tokens", HIDDEN], "logits": ["tokens", EXPERTS]}
    weights = weights_for(operator, "bias zeros", **GPT_OSS)
    proto = mixture(operator, feeds[0], weights, shapes, **GPT_OSS)
    stats = counters(gpu, tmp_path, proto, [(feed, by_numpy(proto, feed)) for feed in feeds])
    assert (stats["compiles"], stats["fallbacks"]) == (1, 0)


def test_a_hybrid_layer_matches_onnxruntime(gpu, tmp_path):
    def microsoft(*arguments, **attributes):
        return node(*arguments, domain=MICROSOFT, **attributes)

    heads = {"q_num_heads": 1, "kv_num_heads": 2, "update_rule": "linear"}
    shared = "read none none past past last total _ _ _ _ sink"
    nodes = [
        microsoft("CausalConvWithState", "x taps", "rows steps", channels_last=1, dilation=2),
        microsoft("LinearAttention", "rows rows x", "read state", **heads),
        microsoft("GroupQueryAttention", shared, "y keys values", num_heads=1, kv_num_heads=1),
    ]
    feed = {"x": floats(1, 3, 8), "past": floats(1, 1, 3, 8), "none": floats(1, 0, 8)}
    weights = {"taps": floats(8, 1, 2) / 3, "sink": floats(1)}
    weights |= {"last": np.int32([2]), "total": np.int32([3])}
    proto = model(nodes, feed, "y steps state", weights)
    counters(gpu, tmp_path, proto, [(feed, by_onnxruntime(proto, feed))])


@pytest.mark.parametrize(
    "name", ["grouped-float16", "grouped-window", "scattered", "multi-head", "repeated"]
)
def test_a_kv_cache_is_updated_in_place_on_the_device(standins, gpu_environment, name):
    """The third step outgrows the cache's first buffer."""
    program = f"import kv_caches; kv_caches.check_decoding({name!r}, 'cuda', (2, 1, 70, 1, 1))"
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    environment = os.environ | gpu_environment | paths
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@pytest.mark.parametrize(("name", "count"), [("genai-llama-int4", 50), ("optimum-llama", 90)])
def test_greedy_decoding_downloads_only_its_tokens(onnxrun, gpu, root, name, count):
    """The longer run outgrows its caches' first buffers."""
    path = root / "tests" / "models" / "decoders" / f"{name}.onnx"
    line = ("generate", path, "--prompt-ids", "1,5,9,2,7,3", "--max-tokens", count, "--ignore-eos")
    result = gpu(*line)
    assert result.returncode == 0, result.stderr
    assert result.stdout == onnxrun(*line).stdout
    assert max(int(event.split()[1]) for event in result.events if "download" in event) <= 32


def test_sampling_gives_the_cpus_tokens(onnxrun, gpu, root):
    path = root / "tests" / "models" / "decoders" / "optimum-llama.onnx"
    line = ("generate", path, "--prompt-ids", "1,5", "--max-tokens", 8, "--temperature", 1)
    result = gpu(*line)
    assert result.returncode == 0, result.stderr
    assert result.stdout == onnxrun(*line).stdout
