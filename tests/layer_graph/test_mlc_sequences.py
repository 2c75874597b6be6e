"""ML Compute's embedding, LSTM and attention layers: values and gradients against PyTorch."""

import numpy as np
import pytest

import MLCompute as mlc
from mlc_support import (
    close,
    compare,
    execute,
    inference,
    placeholder,
    sgd,
    strict,
    tensor,
    training,
    values,
)
from support import sample

torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")
F = torch.nn.functional
pytestmark = strict

INDICES = np.int32([[1, 2, 2, 0], [4, 2, 1, 1], [0, 0, 5, 2]])


def embedding(table, padding=None, limit=None, p=None, by_frequency=False):
    descriptor = mlc.MLCEmbeddingDescriptor(
        embeddingCount=7,
        embeddingDimension=3,
        paddingIndex=padding,
        maximumNorm=limit,
        pNorm=p,
        scalesGradientByFrequency=by_frequency,
    )
    return mlc.MLCEmbeddingLayer(descriptor=descriptor, weights=table)


@pytest.mark.parametrize("by_frequency", [False, True])
@pytest.mark.parametrize("padding", [None, 2])
def test_embedding(padding, by_frequency):
    def reference(indices, table):
        rows = F.embedding(indices, table, padding, scale_grad_by_freq=by_frequency)
        return rows * (indices != padding)[..., None] if padding else rows

    layer = lambda table: embedding(table, padding, by_frequency=by_frequency)
    compare(layer, reference, [INDICES], [sample(7, 3)], batched=[0])


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_a_lookup_limits_its_rows_in_the_table(p):
    table, graph, x = tensor(sample(7, 3)), mlc.MLCGraph(), placeholder(3, 4, dtype="int32")
    rows = graph.nodeWithLayer_source_(embedding(table, 6, 1.5, p), x)
    assert execute(training(graph, {"x": x}, optimizer=sgd(0.1)), {"x": INDICES})
    expected = torch.tensor(sample(7, 3))
    expected[6] = 0
    expected.requires_grad_()
    looked_up = F.embedding(torch.tensor(INDICES), expected, 6, 1.5, p)
    looked_up.sum().backward()
    close(values(rows), looked_up)
    close(values(table), expected - 0.1 * expected.grad)


def lstm_descriptor(layers, directions, sequences=True, dropout=0, states=True):
    return mlc.MLCLSTMDescriptor(
        inputSize=3,
        hiddenSize=4,
        layerCount=layers,
        usesBiases=True,
        batchFirst=True,
        isBidirectional=directions == 2,
        returnsSequences=sequences,
        dropout=dropout,
        resultMode=int(states),
    )


def lstm_weights(layers, directions):
    """The input weights, the hidden weights and the biases, in one list."""
    widths = ([3] * 4 + [4 * directions] * 4 * (layers - 1)) * directions
    shapes = [(4, width) for width in widths] + [(4, 4)] * len(widths) + [(4,)] * len(widths)
    return [sample(*shape, seed=i) / 2 for i, shape in enumerate(shapes)]


def thirds(items):
    return [items[i * len(items) // 3 : (i + 1) * len(items) // 3] for i in range(3)]


def lstm(descriptor):
    make = mlc.MLCLSTMLayer.layerWithDescriptor_inputWeights_hiddenWeights_biases_
    return lambda *weights: make(descriptor, *thirds(weights))


def torch_lstm(layers, directions, weights, x, states=None, lengths=None):
    module = torch.nn.LSTM(3, 4, layers, batch_first=True, bidirectional=directions == 2).double()
    parameters = {}
    for i in range(directions * layers):
        suffix = f"_l{i % layers}" + "_reverse" * (i >= layers)
        for name, gates in zip(["weight_ih", "weight_hh", "bias_ih"], thirds(weights), strict=True):
            parameters[name + suffix] = torch.cat(gates[4 * i : 4 * i + 4])
        parameters["bias_hh" + suffix] = torch.zeros(16, dtype=torch.float64)
    steps, rnn = x.shape[1], torch.nn.utils.rnn
    if lengths is not None:
        x = rnn.pack_padded_sequence(x, lengths, batch_first=True)
    start = states and tuple(state.flatten(0, 1) for state in states)
    y, last = torch.func.functional_call(module, parameters, (x, start))
    if lengths is not None:
        y, _ = rnn.pad_packed_sequence(y, batch_first=True, total_length=steps)
    return y, *(state.unflatten(0, (layers, directions)) for state in last)


X = sample(3, 5, 3)
STACKS = pytest.mark.parametrize(("layers", "directions"), [(1, 1), (2, 1), (1, 2), (2, 2)])


@STACKS
def test_lstm(layers, directions):
    compare(
        lstm(lstm_descriptor(layers, directions)),
        lambda x, *weights: torch_lstm(layers, directions, weights, x),
        [X],
        lstm_weights(layers, directions),
        batched=[0],
    )


@STACKS
def test_lstm_with_states_and_lengths(layers, directions):
    states = [sample(layers, directions, 3, 4, seed=seed) for seed in (1, 2)]
    compare(
        lstm(lstm_descriptor(layers, directions)),
        lambda x, h, c, n, *weights: torch_lstm(layers, directions, weights, x, (h, c), n),
        [X, *states, np.int32([4, 3, 1])],
        lstm_weights(layers, directions),
    )


@STACKS
def test_lstm_gives_each_direction_s_last_step(layers, directions):
    def reference(x, lengths, *weights):
        _, hidden, _ = torch_lstm(layers, directions, weights, x, None, lengths)
        return torch.cat(list(hidden[-1]), 1)[:, None]

    layer = lstm(lstm_descriptor(layers, directions, sequences=False, states=False))
    sources = [X, np.int32([5, 3, 2])]
    compare(layer, reference, sources, lstm_weights(layers, directions), batched=[0, 1])


def test_lstm_takes_lengths_from_its_tensor_and_ignores_the_padding():
    weights, graph = lstm_weights(1, 2), mlc.MLCGraph()
    x = mlc.MLCTensor(
        sequenceLengths=[5, 2, 1],
        sortedSequences=True,
        featureChannelCount=3,
        batchSize=3,
        randomInitializerType=mlc.MLCRandomInitializerTypeUniform,
    )
    y = graph.nodeWithLayer_source_(lstm(lstm_descriptor(1, 2))(*map(tensor, weights)), x)
    padded = X.copy()
    padded[1, 2:] = np.nan
    assert execute(inference(graph, {"x": x}), {"x": padded})
    wide = [torch.tensor(each).double() for each in (X, *weights)]
    close(values(y), torch_lstm(1, 2, wide[1:], wide[0], None, [5, 2, 1])[0])
    assert y.descriptor().sequenceLengths() == [5, 2, 1]


def ragged(lengths):
    described = mlc.MLCTensorDescriptor(
        shape=X.shape, sequenceLengths=lengths, sortedSequences=False, dataType=1
    )
    return mlc.MLCTensor(descriptor=described)


@pytest.mark.parametrize("order", [1, -1])
def test_sequence_lengths_pass_through_any_operand(order):
    graph, x, constant = mlc.MLCGraph(), ragged([5, 2, 3]), tensor(X)

    def lengths(layer, *sources):
        graph.nodeWithLayer_sources_(layer, sources[::order])
        return [y.descriptor().sequenceLengths() for y in graph.resultTensorsForLayer_(layer)]

    add = lambda: mlc.MLCArithmeticLayer(operation=mlc.MLCArithmeticOperationAdd)
    assert lengths(add(), x, tensor(X[:1])) == [[5, 2, 3]]
    assert lengths(add(), x, ragged([1, 4, 3])) == [[1, 2, 3]]
    assert lengths(mlc.MLCSelectionLayer(), constant, constant, x) == [[5, 2, 3]]
    assert lengths(mlc.MLCConcatenationLayer(dimension=2), x, constant) == [[5, 2, 3]]
    assert lengths(mlc.MLCSplitLayer(splitCount=3, dimension=2), x) == [[5, 2, 3]] * 3
    assert lengths(mlc.MLCTransposeLayer(dimensions=[2, 1, 0]), x) == [None]


def test_lstm_takes_a_trailing_axis_of_one():
    compare(
        lstm(lstm_descriptor(1, 1)),
        lambda x, *weights: torch_lstm(1, 1, weights, x[..., 0]),
        [X[..., None]],
        lstm_weights(1, 1),
        batched=[0],
    )


@pytest.mark.parametrize("is_fed", [False, True])
def test_stacked_states_follow_a_smaller_batch(is_fed):
    weights, graph, state = lstm_weights(2, 1), mlc.MLCGraph(), sample(2, 1, 3, 4)
    x, h = placeholder(*X.shape), tensor(state)
    y = graph.nodeWithLayer_sources_(lstm(lstm_descriptor(2, 1))(*map(tensor, weights)), [x, h, h])
    given = {"x": X[:2], "h": state[:, :, :2]} if is_fed else {"x": X[:2]}
    assert execute(inference(graph, {"x": x, "h": h}), given, batch=2)
    wide = [torch.tensor(each).double() for each in (X[:2], state[:, :, :2], *weights)]
    close(values(y, (2, 5, 4)), torch_lstm(2, 1, wide[2:], wide[0], (wide[1], wide[1]))[0])


def test_lstm_with_peepholes_and_other_activations():
    kinds = ["HardSigmoid", "Sigmoid", "SoftSign", "Tanh", "ELU"]
    *gates, last = (
        mlc.MLCActivationDescriptor(type=getattr(mlc, f"MLCActivationType{k}")) for k in kinds
    )

    def layer(*held):
        return mlc.MLCLSTMLayer(
            descriptor=lstm_descriptor(1, 1, states=False),
            inputWeights=held[:4],
            hiddenWeights=held[4:8],
            peepholeWeights=held[12:],
            biases=held[8:12],
            gateActivations=gates,
            outputResultActivation=last,
        )

    def reference(x, *weights):
        h = c = torch.zeros(len(x), 4, dtype=x.dtype)
        outputs = []
        for step in x.unbind(1):

            def gate(k, cell):
                w, u, b, p = weights[k::4]
                return step @ w.T + h @ u.T + b + p * cell

            kept, added = gate(1, c).sigmoid(), (0.2 * gate(0, c) + 0.5).clamp(0, 1)
            c = kept * c + added * F.softsign(gate(2, c))
            h = gate(3, c).tanh() * F.elu(c)
            outputs.append(h)
        return torch.stack(outputs, 1)

    peepholes = [sample(4, seed=100 + i) for i in range(4)]
    compare(layer, reference, [X], lstm_weights(1, 1) + peepholes, batched=[0])


@pytest.mark.parametrize(("layers", "drops"), [(1, False), (2, True)])
def test_lstm_dropout_acts_between_layers_and_in_training(layers, drops):
    weights, graph, x = lstm_weights(layers, 1), mlc.MLCGraph(), placeholder(*X.shape)
    layer = lstm(lstm_descriptor(layers, 1, dropout=0.5))(*map(tensor, weights))
    y = graph.nodeWithLayer_source_(layer, x)
    wide = [torch.tensor(each).double() for each in (X, *weights)]
    assert execute(inference(graph, {"x": x}), {"x": X})
    inferred = values(y)
    close(inferred, torch_lstm(layers, 1, wide[1:], wide[0])[0])
    trainer = training(graph, {"x": x})
    assert execute(trainer, {"x": X})
    assert np.allclose(values(y), inferred, atol=1e-6) != drops


def attention_descriptor(biases=True, extra=False, zero=False, dropout=0):
    return mlc.MLCMultiheadAttentionDescriptor(
        modelDimension=8,
        keyDimension=5,
        valueDimension=6,
        headCount=2,
        dropout=dropout,
        hasBiases=biases,
        hasAttentionBiases=extra,
        addsZeroAttention=zero,
    )


PROJECTIONS = [sample(8, width, seed=i) / 3 for i, width in enumerate([8, 5, 6, 8])]
SEQUENCES = [sample(3, 4, 8), sample(3, 7, 5), sample(3, 7, 6)]
KEY_MASK = np.arange(7) >= np.array([[7], [3], [5]])
CAUSAL = ~np.tri(4, 7, dtype=bool)[None]


@pytest.mark.parametrize(
    "masks",
    [[], [KEY_MASK], [CAUSAL], [sample(6, 4, 7)], [KEY_MASK, CAUSAL], [KEY_MASK, sample(1, 4, 7)]],
    ids=lambda masks: str([f"{mask.dtype}{mask.shape}" for mask in masks]),
)
@pytest.mark.parametrize(("biases", "extra", "zero"), [(0, 0, 0), (1, 0, 1), (1, 1, 0), (1, 1, 1)])
def test_attention(biases, extra, zero, masks):
    def layer(*held):
        make = mlc.MLCMultiheadAttentionLayer.layerWithDescriptor_weights_biases_attentionBiases_
        return make(
            attention_descriptor(biases, extra, zero), held[:4], held[4:8], held[8:] or None
        )

    def reference(*arguments):
        given, held = arguments[3 : 3 + len(masks)], arguments[3 + len(masks) :]
        additive = [
            torch.where(m, -np.inf, 0.0).double() if m.dtype == torch.bool else m for m in given
        ]
        by_rank = {mask.ndim: mask.squeeze(0) for mask in additive}
        y, _ = F.multi_head_attention_forward(
            *(x.transpose(0, 1) for x in arguments[:3]),
            embed_dim_to_check=8,
            num_heads=2,
            in_proj_weight=None,
            in_proj_bias=torch.cat(held[4:7]) if biases else None,
            bias_k=held[8][None, None] if extra else None,
            bias_v=held[9][None, None] if extra else None,
            add_zero_attn=bool(zero),
            dropout_p=0,
            out_proj_weight=held[3],
            out_proj_bias=held[7] if biases else None,
            key_padding_mask=by_rank.get(2),
            attn_mask=by_rank.get(3),
            use_separate_proj_weight=True,
            q_proj_weight=held[0],
            k_proj_weight=held[1],
            v_proj_weight=held[2],
        )
        return y.transpose(0, 1)

    weights = PROJECTIONS + [sample(8, seed=i) for i in range(4 * biases + 2 * extra)]
    batched = [i for i, x in enumerate(SEQUENCES + masks) if len(x) == 3]
    per_head = any(len(mask) == 6 for mask in masks)
    compare(layer, reference, SEQUENCES + masks, weights, batched=[] if per_head else batched)


def test_attention_drops_probabilities_and_keeps_their_mean():
    layer = mlc.MLCMultiheadAttentionLayer(
        descriptor=attention_descriptor(False, dropout=0.3),
        weights=[tensor(weight) for weight in PROJECTIONS],
        biases=None,
        attentionBiases=None,
    )
    mlc.MLCPlatform.setRNGSeedTo_(0)
    given = {str(i): np.repeat(x[1:2], 4000, 0) for i, x in enumerate([*SEQUENCES, KEY_MASK])}
    inputs = {name: placeholder(*x.shape, dtype=x.dtype) for name, x in given.items()}
    graph = mlc.MLCGraph()
    y = graph.nodeWithLayer_sources_(layer, list(inputs.values()))
    assert execute(inference(graph, inputs), given)
    expected = values(y)[0]
    assert execute(training(graph, inputs), given)
    assert values(y).std(0).min() > 0.01
    assert (abs(values(y).mean(0) - expected) < 5 * values(y).std(0) / 4000**0.5).all()
