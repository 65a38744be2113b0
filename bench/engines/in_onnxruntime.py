"""ONNX Runtime with all optimisations, spinning threads, and inputs and outputs bound once."""

import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines import in_tokenizers, jobs, onnxruntime_c
from engines.jobs import Feed, Job, Setup

# The official wheel reports its use over the network unless told otherwise before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


def open_session(setup: Setup) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = setup.threads
    options.inter_op_num_threads = 1
    for name, size in setup.sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(setup.subject, options, ["CPUExecutionProvider"])


class Inference(Job):
    def __init__(self, setup: Setup) -> None:
        self.session = open_session(setup)
        self.binding = self.session.io_binding()
        for name, array in setup.feed.items():
            self.binding.bind_cpu_input(name, array)
        for output in self.session.get_outputs():
            self.binding.bind_output(output.name)

    def run(self) -> None:
        self.session.run_with_iobinding(self.binding)

    def outputs(self) -> list[NDArray[Any]]:
        return list(self.binding.copy_outputs_to_cpu())


class SessionCalls(jobs.SessionCalls):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.session = open_session(setup)


class Sweep(jobs.Sweep):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.session = open_session(setup)

    def first_output(self, feed: Feed) -> NDArray[Any]:
        return np.asarray(self.session.run(None, feed)[0])


class Generation(jobs.Generation):
    """The input and output arrays are zero-copy views of the session's memory."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.session = open_session(setup)
        self.names = ["logits", *self.sources.values()]

    def forget(self) -> None:
        self.cache = self.empty_cache

    def step(self, feed: Feed) -> NDArray[Any]:
        logits, *present = self.session.run(self.names, feed | self.cache)
        self.cache = dict(zip(self.sources, present, strict=True))
        return np.asarray(logits)


class Embedding(Job):
    """Sorts the texts by their tokens, and batches them by the size that a trial finds fastest."""

    # Larger batches leave the cache, which the trial's few texts would not show.
    BATCH_TOKENS = (128, 256, 512, 1024)

    def __init__(self, setup: Setup) -> None:
        folder = Path(setup.subject).parent
        self.session = open_session(setup)
        self.tokenizer = in_tokenizers.load(str(folder / "tokenizer.json"), setup.threads)
        recipe = json.loads((folder / "sentence_bert_config.json").read_text())
        self.tokenizer.enable_truncation(recipe["max_seq_length"])
        self.texts = setup.texts
        # Neighbours in length, so that they need as little padding as the whole does.
        ordered = sorted(self.texts, key=len)
        samples = [ordered[at : at + 20] for at in range(len(ordered) // 10, len(ordered), 200)]
        trials = [(self.trial(samples, size), size) for size in self.BATCH_TOKENS * 3]
        self.batch_tokens = min(trials)[1]

    def trial(self, samples: list[list[str]], batch_tokens: int) -> float:
        start = time.perf_counter()
        for texts in samples:
            self.embed(texts, batch_tokens)
        return time.perf_counter() - start

    def embed_batch(self, rows: list[list[int]]) -> NDArray[Any]:
        """The first row is the longest."""
        ids, mask, types = np.zeros((3, len(rows), len(rows[0])), np.int64)
        for index, row in enumerate(rows):
            ids[index, : len(row)], mask[index, : len(row)] = row, 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        sums = (mask[:, None].astype(np.float32) @ self.session.run(None, feed)[0])[:, 0]
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    def embed(self, texts: list[str], batch_tokens: int) -> NDArray[Any]:
        rows = [each.ids for each in self.tokenizer.encode_batch_fast(texts)]
        order = np.argsort([-len(row) for row in rows])
        batches, start = [], 0
        while start < len(rows):
            end = start + max(batch_tokens // len(rows[order[start]]), 1)
            batches.append(self.embed_batch([rows[index] for index in order[start:end]]))
            start = end
        return np.concatenate(batches)[np.argsort(order)]

    def run(self) -> None:
        self.vectors = self.embed(self.texts, self.batch_tokens)

    def outputs(self) -> list[NDArray[Any]]:
        return [self.vectors]

    def facts(self) -> dict[str, float]:
        return {"batch_tokens": self.batch_tokens}


class Calls(jobs.Calls):
    def __init__(self, setup: Setup) -> None:
        self.session = onnxruntime_c.Session(setup.subject, setup.threads, setup.feed)
        self.repeat = jobs.repeat_function(setup, "repeat_onnxruntime", 4)
        self.session.run()

    def run(self) -> None:
        handles = self.session.handle, self.session.run_options, self.session.binding
        if not self.repeat(onnxruntime_c.function("RunWithBinding"), *handles, self.units):
            raise RuntimeError("RunWithBinding failed")

    def outputs(self) -> list[NDArray[Any]]:
        return self.session.outputs()
