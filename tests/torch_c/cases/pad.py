from torch_cases import b, c, case, f, i

CHANNELS_LAST = f(2, 3, 4, 2).then("permute", [0, 3, 1, 2])

CASES = [
    case("constant_pad_nd", f(2, 3, 4), [1, 2, 0, 1]),
    case("constant_pad_nd", CHANNELS_LAST, [-1, 2, 1, -2, 1, 0]),
    case("constant_pad_nd", f(2, 4), [-1, -1]),
    case("constant_pad_nd", f(2, 4), [-4, 0]).order(0),
    case("constant_pad_nd", f(3), []),
    case("constant_pad_nd", i(3), [2, 1]),
    case("constant_pad_nd", b(2, 2), [0, 1]),
    case("constant_pad_nd", c(2), [1, 0]).order(0),
    case("constant_pad_nd", f(2, 4), [1]).fails(),
    case("constant_pad_nd", f(4), [1, 1, 1, 1]).fails(),
    case("constant_pad_nd", f(4), [-5, 3]).fails(),
    *(
        made
        for kind in ("reflection", "replication")
        for made in (
            case(f"{kind}_pad1d", f(2, 3, 4), [3, 1]),
            case(f"{kind}_pad1d", f(2, 5).to("float64"), [-2, 2]),
            case(f"{kind}_pad1d", f(4), 1).fails(),
            case(f"{kind}_pad1d", f(1, 2, 4), [-2, -2]).fails(),
            case(f"{kind}_pad1d_backward", f(2, 3, 8), f(2, 3, 4), [3, 1]),
            case(f"{kind}_pad1d_backward", f(2, 3, 7), f(2, 3, 4), [3, 1]).fails(),
            case(f"{kind}_pad2d", CHANNELS_LAST, [1, 2, 2, 0]),
            case(f"{kind}_pad2d", f(2, 3, 4), [2, -1, -1, 1]),
            case(f"{kind}_pad2d_backward", f(2, 2, 5, 7), CHANNELS_LAST, [1, 2, 2, 0]),
        )
    ),
    case("reflection_pad1d", f(1, 2, 4), [4, 0]).fails(),
    case("replication_pad1d", f(1, 2, 1), [4, 2]),
    case("replication_pad3d", f(1, 2, 2, 3, 2), [1, 3, -1, 1, 2, 0]),
    case("replication_pad3d_backward", f(2, 4, 3, 6), f(2, 2, 3, 2), [1, 3, -1, 1, 2, 0]),
]
