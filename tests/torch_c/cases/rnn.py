from torch_cases import case, f, t

GATES = {"rnn_tanh": 1, "rnn_relu": 1, "gru": 3, "lstm": 4}
INPUTS, HIDDEN = 2, 3
BATCH_SIZES = t([3, 3, 2, 1, 1])


def weight(*shape):
    return f(*shape, low=-0.7, high=0.7)


def cell(name, inputs=INPUTS, has_biases=True):
    gates = GATES[name] * HIDDEN
    biases = [weight(gates), weight(gates)] if has_biases else []
    return [weight(gates, inputs), weight(gates, HIDDEN), *biases]


def state(name, *leading):
    one = f(*leading, HIDDEN)
    return [one, one] if name == "lstm" else one


def network(name, batch, layers=1, directions=1, has_biases=True, dropout=0.0, train=False):
    """The arguments from the initial state to `bidirectional`."""
    widths = [INPUTS] * directions + [HIDDEN * directions] * (directions * (layers - 1))
    parameters = [p for width in widths for p in cell(name, width, has_biases)]
    initial = state(name, layers * directions, batch)
    return initial, parameters, has_biases, layers, dropout, train, directions == 2


def cases_of(name):
    # Later versions do not check all of these sizes, and then write out of bounds.
    return [
        case(name, f(3, 2, INPUTS), *network(name, 2), False),
        case(name, f(2, 3, INPUTS), *network(name, 2, 2, 2, dropout=0.5), True).order(1),
        case(name, f(2, 1, INPUTS), *network(name, 1, 2, 1, False, 1.0, True), False).order(1),
        case(name, f(10, INPUTS), BATCH_SIZES, *network(name, 3, 2, 2)).order(1),
        case(name, f(3, 2, INPUTS + 1), *network(name, 2), False).fails().recorded(),
        case(name, f(3, 2, INPUTS), *network(name, 3), False).fails().recorded(),
        case(name, f(9, INPUTS), BATCH_SIZES, *network(name, 3)).fails().recorded(),
        case(f"{name}_cell", f(2, INPUTS), state(name, 2), *cell(name)),
        case(f"{name}_cell", f(2, INPUTS), state(name, 2), *cell(name)[:2], None, None).order(1),
        case(f"{name}_cell", f(2, INPUTS), state(name, 3), *cell(name)).fails().recorded(),
    ]


def with_tensors_only(operator):
    """For results that may be undefined, which a graph of PyTorch 1.7.1 cannot return."""
    return lambda torch, *arguments: getattr(torch.ops.aten, operator)(*arguments)


GRU_BACKWARD = "_thnn_differentiable_gru_cell_backward"
LSTM_BACKWARD = "_thnn_differentiable_lstm_cell_backward"

CASES = [
    *(made for name in GATES for made in cases_of(name)),
    case(GRU_BACKWARD, f(2, 3), f(2, 9), f(2, 9), f(2, 3), f(9), f(9)).order(1),
    case(GRU_BACKWARD, f(2, 3), f(2, 9), f(2, 9), f(2, 3), None, None)
    .order(0)
    .against(with_tensors_only(GRU_BACKWARD)),
    case(LSTM_BACKWARD, f(2, 2), f(2, 2), f(2, 8), f(2, 8), f(8), f(8), f(2, 2), f(2, 2)).order(1),
    case(LSTM_BACKWARD, None, f(2, 2), f(2, 8), f(2, 8), None, None, f(2, 2), f(2, 2))
    .order(0)
    .against(with_tensors_only(LSTM_BACKWARD)),
    case("_pack_padded_sequence", f(5, 3, 2), t([4, 2, 2]), False),
    case("_pack_padded_sequence", f(3, 4), t([4, 3, 1]), True),
    case("_pack_padded_sequence", f(5, 3, 2), t([2, 4, 1]), False).fails(),
    case("_pack_padded_sequence", f(5, 3, 2), t([4, 2, 0]), False).fails(),
    case("_pack_padded_sequence", f(5, 3, 2), t([4, 2]), False).fails(),
    case("_pack_padded_sequence_backward", f(10, 2), [6, 3, 2], BATCH_SIZES, False),
    case("_pack_padded_sequence_backward", f(10), [3, 5], BATCH_SIZES, True),
    case("_pad_packed_sequence", f(10, 2), BATCH_SIZES, False, -1.5, 0),
    case("_pad_packed_sequence", f(10), BATCH_SIZES, True, 0, 7),
    case("_pad_packed_sequence", f(10, 2), BATCH_SIZES, False, 0, 4).fails(),
]
