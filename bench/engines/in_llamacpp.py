"""llama.cpp through its C API, with logits for the last position only."""

from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from engines import jobs
from engines.jobs import Setup


class Continuation(jobs.Continuation):
    """The setup's settings are fields of llama_context_params."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        llama_cpp.llama_backend_init()
        path = f"{setup.subject}/model.gguf".encode()
        model = llama_cpp.llama_model_load_from_file(path, llama_cpp.llama_model_default_params())
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_ctx = parameters.n_batch = self.longest
        parameters.n_threads = parameters.n_threads_batch = setup.threads
        for name, setting in setup.settings.items():
            setattr(parameters, name, setting)
        self.context = model and llama_cpp.llama_init_from_model(model, parameters)
        if not self.context:
            raise RuntimeError("llama.cpp could not load the model")
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def reset(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        self.generated: list[int] = []

    def begin(self, ids: list[int]) -> None:
        array = (llama_cpp.llama_token * len(ids))(*ids)
        if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(array, len(ids))):
            raise RuntimeError("llama_decode failed")
        logits = llama_cpp.llama_get_logits_ith(self.context, -1)
        self.generated.append(int(np.ctypeslib.as_array(logits, (self.vocabulary,)).argmax()))

    def step(self) -> None:
        self.begin(self.generated[-1:])

    def outputs(self) -> list[NDArray[Any]]:
        return [np.array(self.generated)]
