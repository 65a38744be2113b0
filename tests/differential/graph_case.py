"""A graph with its inputs for several runs, and the ways to cut one down."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import helper, numpy_helper, printer

TRAINING = "ai.onnx.preview.training"


def bodies_of(node):
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nodes_within(nodes):
    """Those, and the nodes of their subgraphs at any depth."""
    for node in nodes:
        yield node
        for body in bodies_of(node):
            yield from nodes_within(body.node)


def names_read(node):
    """With those that its subgraphs take from outside, and the y of a Gradient."""
    inner = [item for body in bodies_of(node) for item in body.node]
    made = {name for item in inner for name in item.output}
    made |= {item.name for body in bodies_of(node) for item in (*body.input, *body.initializer)}
    names = [*node.input, *(name for item in inner for name in names_read(item))]
    names += [attribute.s.decode() for attribute in node.attribute if attribute.name == "y"]
    return [name for name in names if name and name not in made]


def declared_shape(arrays):
    """An axis that varies is named for its sizes, so axes that agree in every run share a name."""
    axes = zip(*(array.shape for array in arrays), strict=True)
    return [sizes[0] if len(set(sizes)) == 1 else "n" + "_".join(map(str, sizes)) for sizes in axes]


@dataclass(frozen=True)
class Case:
    opset: int
    nodes: list
    weights: dict
    shapes: dict  # Of the inputs, as they are declared.
    runs: list  # For each, the inputs by name.
    outputs: list

    def model(self):
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(self.runs[0][name].dtype), shape
            )
            for name, shape in self.shapes.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        weights = [numpy_helper.from_array(array, name) for name, array in self.weights.items()]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(TRAINING, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def showing(self, outputs):
        """With these outputs, and only what they need."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(names_read(node))
                nodes.insert(0, node)

        def kept(by_name):
            return {name: item for name, item in by_name.items() if name in needed}

        runs = [kept(run) for run in self.runs]
        return Case(self.opset, nodes, kept(self.weights), kept(self.shapes), runs, list(outputs))

    def showing_all(self):
        return self.showing([name for node in self.nodes for name in node.output])

    def without(self, nodes, values):
        """What those nodes gave becomes inputs. `values` has every tensor of each run."""
        names = [name for node in nodes for name in node.output]
        shapes = {name: declared_shape([run[name] for run in values]) for name in names}
        runs = [
            run | {name: known[name] for name in names}
            for run, known in zip(self.runs, values, strict=True)
        ]
        rest = [node for node in self.nodes if node.output[0] not in names]
        outputs = [name for name in self.outputs if name not in names]
        return replace(self, nodes=rest, shapes=self.shapes | shapes, runs=runs).showing(outputs)

    def only(self, node, values):
        read = set(names_read(node))
        makers = [other for other in self.nodes if read.intersection(other.output)]
        return replace(self, outputs=list(node.output)).without(makers, values)

    def __str__(self):
        lines = [f"opset {self.opset}, outputs {', '.join(self.outputs)}"]
        lines += [printer.to_text(node).strip() for node in self.nodes]
        lines += [f"weight {name}: {brief(array)}" for name, array in self.weights.items()]
        for name, shape in self.shapes.items():
            lines += [f"input {name} {shape}: {brief(run[name])}" for run in self.runs]
        return "\n".join(lines)


def brief(array):
    elements = np.array2string(array.ravel(), threshold=12, precision=5, max_line_width=200)
    return f"{array.dtype}{list(array.shape)} {elements}"
