"""Recurrent layers, signal processing and control flow, from PyTorch itself."""

import torch
from cases import Call, Case, architecture
from torch import nn
from torch.nn.utils import rnn

SEQUENCES = [(2, 7), (3, 12), (1, 5)]


def features(batch, length):
    return (torch.randn(batch, length, 16),)


def ragged_features(batch, length):
    lengths = torch.randint(1, length, (batch,))
    lengths[-1] = length
    return *features(batch, length), lengths


def run_packed(model, x, lengths):
    packed, state = model(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False))
    return rnn.pad_packed_sequence(packed, True)[0], state[0]


@architecture
def lstm():
    model = nn.LSTM(16, 24, 2, batch_first=True, bidirectional=True)
    return Case(Call(model, lambda model, x: model(x)[0]), features, SEQUENCES)


@architecture
def gru():
    return Case(nn.GRU(16, 24, 2, batch_first=True), features, SEQUENCES)


@architecture
def elman_rnn():
    return Case(nn.RNN(16, 24, nonlinearity="relu", batch_first=True), features, SEQUENCES)


@architecture
def packed_lstm():
    model = nn.LSTM(16, 24, 2, bidirectional=True)
    return Case(Call(model, run_packed), ragged_features, SEQUENCES)


@architecture
def packed_gru():
    model = nn.GRU(16, 24, bidirectional=True)
    return Case(Call(model, run_packed), ragged_features, SEQUENCES)


def waveform(batch, length):
    return (torch.randn(batch, length),)


@architecture
def stft():
    def spectrogram(model, x):
        spectrum = torch.stft(x, 400, 160, window=torch.hann_window(400), return_complex=False)
        return model(spectrum.square().sum(-1).log1p())

    return Case(Call(nn.Conv1d(201, 8, 3), spectrogram), waveform, [(2, 1600), (3, 2500), (1, 900)])


@architecture
def fourier_filter():
    def mix(model, x):
        spectrum = torch.fft.rfft(model(x), dim=-1)
        return torch.fft.irfft(spectrum * spectrum, dim=-1), torch.fft.fft2(x).real

    return Case(Call(nn.Linear(16, 24), mix), features, SEQUENCES)


class ScriptedLoop(nn.Module):
    """A loop over a dynamic axis, with a branch on data and a growing list."""

    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(32, 16)

    def forward(self, x):
        state = torch.zeros_like(x[:, 0])
        states = []
        for step in range(x.size(1)):
            state = torch.tanh(self.cell(torch.cat([x[:, step], state], 1)))
            if bool(state.sum() > 0):
                state = state * 0.5
            states.append(state)
        return torch.stack(states, 1)


class ScriptedSearch(nn.Module):
    """Greedy decoding, whose result grows until the data says to stop."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 16)
        self.head = nn.Linear(16, 20)

    def forward(self, x):
        state = x.mean(1)
        tokens = torch.zeros(x.size(0), 1, dtype=torch.long)
        total = torch.zeros(1)
        while bool(total < 6):
            state = torch.tanh(state + self.embedding(tokens).mean(1))
            tokens = torch.cat([tokens, self.head(state).argmax(1, keepdim=True)], 1)
            total = total + state.abs().mean() + 0.1
        return state, tokens


class ScriptedFill(nn.Module):
    """Nested loops that write into a tensor."""

    def forward(self, x):
        sums = torch.zeros_like(x)
        for row in range(x.size(0)):
            for step in range(x.size(1)):
                sums[row, step] = x[row, : step + 1].sum(0)
        return sums


def scripted(module):
    return Case(module, features, SEQUENCES, exporters=("torchscript",), scripted=True)


@architecture
def scripted_loop():
    return scripted(ScriptedLoop())


@architecture
def scripted_search():
    return scripted(ScriptedSearch())


@architecture
def scripted_fill():
    return scripted(ScriptedFill())


def higher_order(function, sizes=SEQUENCES):
    return Case(Call(nn.Linear(16, 16), function), features, sizes, exporters=("dynamo",))


@architecture
def cond():
    def branch(model, x):
        return torch.cond(x.sum() > 0, lambda x: model(x).relu(), lambda x: x.cos(), (x,))

    return higher_order(branch, SEQUENCES * 3)


@architecture
def while_loop():
    def iterate(model, x):
        def step(total, x):
            return total + x.abs().mean(), torch.tanh(model(x)) + x

        return torch.while_loop(lambda total, x: total < 5, step, (torch.zeros(()), x))[::-1]

    return higher_order(iterate)


@architecture
def scan():
    from torch._higher_order_ops.scan import scan

    def recur(model, x):
        def step(state, item):
            state = torch.tanh(model(state) + item)
            return state, state.clone()

        return scan(step, x.new_zeros(x.shape[0], 16), x.transpose(0, 1))

    return higher_order(recur)


@architecture
def message_passing():
    def graph(nodes, edges):
        return torch.randn(nodes, 16), torch.randint(nodes, (2, edges))

    def propagate(model, x, edges):
        messages = model(x)[edges[0]]
        targets = edges[1, :, None].expand_as(messages)
        total = torch.zeros_like(x).scatter_add(0, targets, messages)
        largest = x.scatter_reduce(0, targets, messages, "amax")
        return total + largest, total[total[:, 0] > 0]

    return Case(Call(nn.Linear(16, 16), propagate), graph, [(9, 30), (14, 50), (20, 41)])


@architecture
def embedding_bags():
    """The core of a recommender. Both exporters write a Loop over the bags."""

    def bags(count, items):
        offsets = torch.randperm(items - 1)[:count].sort().values + 1
        offsets[0] = 0
        return torch.randint(50, (items,)), offsets

    def pool(model, items, offsets):
        return torch.cat([table(items, offsets) for table in model], 1)

    model = nn.ModuleList(nn.EmbeddingBag(50, 8, mode=mode) for mode in ("sum", "mean", "max"))
    return Case(Call(model, pool), bags, [(4, 15), (7, 30), (3, 9), (9, 40), (6, 22)])


@architecture
def length_regulator():
    """As in speech synthesis, each frame is repeated as often as the model predicts."""

    def stretch(model, x):
        durations = (model(x[0])[:, 0].sigmoid() * 4).long() + 1
        return x[0].repeat_interleave(durations, 0), durations.cumsum(0)

    sizes = [(1, length) for length in (7, 12, 5, 9, 20, 16)]
    return Case(Call(nn.Linear(16, 1), stretch), features, sizes)


@architecture
def voxel_pooling():
    """Averages the points of a cloud that share a cell."""

    def pool(model, x):
        points = x.flatten(0, 1)
        cells = (points[:, 0] * 2).floor().long()
        found, owners, counts = torch.unique(cells, return_inverse=True, return_counts=True)
        rows = model(points)
        sums = rows.new_zeros(found.shape[0], 8)
        return sums.scatter_add(0, owners[:, None].expand_as(rows), rows) / counts[:, None], found

    return Case(Call(nn.Linear(16, 8), pool), features, SEQUENCES * 2)


@architecture
def torch_transformer():
    def translate(model, x):
        mask = torch.full((x.shape[1], x.shape[1]), -torch.inf).triu(1)
        return model(x, x.flip(1), tgt_mask=mask, tgt_is_causal=True)

    model = nn.Transformer(16, 2, 1, 1, 24, batch_first=True)
    # The fused path for inference is one operator, which neither exporter knows.
    torch.backends.mha.set_fastpath_enabled(False)
    return Case(Call(model, translate), features, SEQUENCES)
