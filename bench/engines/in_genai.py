"""onnxruntime-genai."""

import json
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines import jobs
from engines.jobs import Setup

# The official wheel reports its use over the network unless told otherwise before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime_genai


class Continuation(jobs.Continuation):
    """A pruned export computes logits for the last position only."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        folder = f"{setup.subject}/pruned" if setup.settings["is_pruned"] else setup.subject
        config = onnxruntime_genai.Config(folder)
        session = {"intra_op_num_threads": setup.threads, "inter_op_num_threads": 1}
        config.overlay(json.dumps({"model": {"decoder": {"session_options": session}}}))
        self.model = onnxruntime_genai.Model(config)
        parameters = onnxruntime_genai.GeneratorParams(self.model)
        # The least length keeps it from choosing an end token.
        lengths = {"min_length": self.longest, "max_length": self.longest}
        parameters.set_search_options(do_sample=False, **lengths)
        self.generator = onnxruntime_genai.Generator(self.model, parameters)

    def reset(self) -> None:
        self.generator.rewind_to(0)

    def begin(self, ids: list[int]) -> None:
        self.generator.append_tokens(ids)
        self.step()

    def step(self) -> None:
        self.generator.generate_next_token()

    def outputs(self) -> list[NDArray[Any]]:
        return [np.array(self.generator.get_sequence(0)[-1 - jobs.CONTINUED_TOKENS :])]
