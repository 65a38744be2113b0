"""What an architecture's case is, and the table of all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

Size = tuple[int, ...]


@dataclass
class Case:
    module: torch.nn.Module
    # Makes the module's arguments, with new random contents, from the numbers of one size.
    arguments: Callable[..., tuple[torch.Tensor, ...]]
    # The first is traced. An axis is exported as dynamic if its length differs among these.
    sizes: list[Size]
    # From the second size on, these arguments are the results of the run before, by index.
    feedback: dict[int, int] = field(default_factory=dict)
    exporters: tuple[str, ...] = ("dynamo", "torchscript")
    # Whether the TorchScript exporter compiles the source, and so keeps its control flow.
    scripted: bool = False
    opset: int = 20


ARCHITECTURES: dict[str, Callable[[], Case]] = {}


def architecture(make):
    ARCHITECTURES[make.__name__] = make
    return make


class Call(torch.nn.Module):
    """Gives a model plain tensors as arguments and results: `function(model, *arguments)`."""

    def __init__(self, model, function):
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *arguments):
        return self.function(self.model, *arguments)


def randomise_weights(module):
    """Makes every layer matter: many start at zero, or so small that attention is uniform."""
    dense = (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d)
    for layer in module.modules():
        for name, weight in layer.named_parameters(recurse=False):
            if isinstance(layer, dense) and name == "weight":
                weight.normal_(0, weight[0].numel() ** -0.5)
            elif isinstance(layer, torch.nn.Embedding):
                weight.normal_(0, 0.5)
            elif not weight.any():
                weight.normal_(0, 0.2)
            elif weight.min() == weight.max():
                weight.uniform_(0.5, 1)


def calibrate_norms(module, arguments):
    """Gives batch norms the statistics of their inputs, so the signal neither dies nor explodes."""

    def calibrate(layer, inputs):
        channels = inputs[0].transpose(0, 1).flatten(1)
        layer.running_mean.copy_(channels.mean(1))
        # A few samples can have a variance near zero, which would magnify rounding errors.
        layer.running_var.copy_(channels.var(1, correction=0) + 0.2 * channels.square().mean())

    norms = [each for each in module.modules() if getattr(each, "running_var", None) is not None]
    hooks = [norm.register_forward_pre_hook(calibrate) for norm in norms]
    if hooks:
        module(*arguments)
    for hook in hooks:
        hook.remove()
