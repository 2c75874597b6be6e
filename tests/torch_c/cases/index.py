from torch_cases import b, c, case, f, i, index, t

DISTINCT = t([[2, 0], [1, 2]])
MASK = t([[True, False, True], [False, True, True]])

ALONG_A_DIMENSION = [
    case("gather", f(3, 4), 1, index(4, 2, 6), False),
    case("gather", i(3, 4).then("t"), 0, index(4, 2, 3), False),
    case("gather", f(3, 4), 1, index(4, 2, 6), True).order(1),
    case("gather_backward", f(2, 6), f(3, 4).const(), 1, index(4, 2, 6), False),
    case("gather_backward", f(2, 6), f(3, 4), 1, index(4, 2, 6), True).order(0),
    case("gather", f(), 0, t(0), False),
    case("gather", f(2, 3), 1, index(3, 2, 0), False).order(0),
    *(case("gather", f(2, 3), 1, t([[bad]]), False).fails() for bad in (3, -1)),
    case("gather", f(2, 3), 1, index(3, 3, 1), False).fails(),
    case("gather", f(2, 3), 1, index(3, 2), False).fails(),
    case("gather", f(3), 0, f(2), False).fails(),
    *(
        made
        for name in ("scatter", "scatter_add")
        for made in (
            case(name, f(3, 3), 1, DISTINCT, f(2, 2)),
            case(name, f(3), 0, t([1, 1, 0]), f(3)),
            case(name, i(3, 3), 0, DISTINCT, i(3, 4)),
            case(name, f(), 0, t(0), f()),
            case(name, f(3, 3), 1, DISTINCT, f(1, 2)).fails(),
            case(name, f(3, 3), 1, DISTINCT, i(2, 2)).fails(),
            case(name, f(2, 2), 1, DISTINCT, f(2, 2)).fails(),
        )
    ),
    case("scatter", f(2, 3), -1, DISTINCT, 2.5),
    case("scatter", b(2, 3), -1, DISTINCT, 1),
    *(
        case("scatter", f(2, 3), 1, index(3, 2, 3), source, reduce).order(0)
        for source in (f(2, 4), 1.5)
        for reduce in ("add", "multiply")
    ),
    case("scatter", f(2, 3), 1, DISTINCT, f(2, 2), "mean").fails(),
]

ENTRIES = [
    case("index_select", f(2, 4, 3), 1, index(4, 5)),
    case("index_select", b(3, 2), -1, t(1)),
    case("index_select", f(), 0, t([0])),
    case("index_select", f(3, 2), 0, index(3, 0)),
    *(case("index_select", f(3), 0, bad).fails() for bad in (t([3]), t([-1]), t([[0]]))),
    case("index_select", f(3), 0, t([1], "int32")).fails().recorded(),
    case("index_select_backward", f(2, 5), [2, 4], 1, index(4, 5)),
    case("index_add", f(2, 4), 1, index(4, 5), f(2, 5)),
    case("index_add", i(3), 0, t(1), i()).recorded(),
    case("index_add", f(2, 4), 1, index(4, 5), f(2, 4)).fails(),
    case("index_copy", f(4, 2), 0, t([3, 0]), f(2, 2)).recorded(),
    case("index_copy", f(4, 2), 0, t([4, 0]), f(2, 2)).only("index_copy", "index_copy_").fails(),
    case("index_copy", f(4, 2), 0, t([3, 0]), f(2, 3)).only("index_copy", "index_copy_").fails(),
    *(case("index_fill", f(2, 4), 1, t([3, 0]), value) for value in (1.5, f())),
    case("index_fill", i(3), 0, t([1]), 7),
    case("index_fill", f(3), 0, t([3]), 1).fails(),
    case("index_fill", f(3), 0, t([0]), f(1)).fails(),
]

SUBSCRIPTS = [
    case("index", f(3, 4), [i(2, 2, low=-3, high=3)]),
    case("index", f(3, 4, 2), [index(3, 2, 1), index(4, 3)]),
    case("index", f(2, 3, 2), [MASK]),
    case("index", f(2, 3, 4), [t([True, False]), t([2, 0])]),
    case("index", f(3), [t([1, 0, 1], "uint8")]),
    case("index", f(3), [t([3])]).fails(),
    case("index", f(3), [t([0]), t([0])]).fails(),
    case("index", f(3), [f(1)]).fails(),
    case("index", f(3), [b(2)]).fails(),
    case("index", f(3, 3), [index(3, 2), index(3, 3)]).fails(),
    *(
        made
        for name in ("index_put", "_index_put_impl")
        for made in (
            case(name, f(3, 4), [t([2, -3])], f(4), False),
            case(name, f(3, 4), [index(3, 6), index(2, 6)], f(6), True),
            case(name, f(2, 3), [MASK], f(4), False),
            case(name, f(2, 3), [MASK], f(), True),
            case(name, f(3), [t([1, 1])], f(2), False),
            case(name, f(2, 3), [MASK], f(3), False).fails(),
            case(name, f(3), [t([1])], i(1), False).fails(),
        )
    ),
    case("take", f(2, 3).then("t"), i(2, 2, low=-6, high=6)),
    case("take", f(2, 3), t([6])).fails(),
    case("take_backward", f(4), f(2, 3).const(), index(6, 4)).recorded(),
    case("put", f(2, 3), t([[4, -1]]), f(1, 2), False),
    case("put", f(2, 3), index(3, 5), f(5), True),
    case("put", f(2, 3), t([0, 1]), f(3), False).fails(),
]

MASKS = [
    *(case("masked_fill", f(2, 3), b(3), value) for value in (-1.5, f())),
    case("masked_fill", i(2, 3), MASK, 4),
    case("masked_fill", f(3), MASK, 1),
    case("masked_fill", f(3), t([1, 0, 1], "uint8"), 1).recorded(),
    case("masked_fill", i(3).to("int8"), b(3), 300).fails(),
    case("masked_fill", f(3), f(3), 1).fails(),
    case("masked_scatter", f(2, 3), MASK, f(2, 3)),
    case("masked_scatter", f(2, 3), t([False, True, False]), f(2)),
    case("masked_scatter", f(2, 3), MASK, f(3)).fails(),
    case("masked_select", f(2, 3), MASK),
    case("masked_select", f(3), MASK),
    case("masked_select", i(), t(False)),
    case("masked_select", f(2), MASK).fails(),
    case("masked_select_backward", f(4), f(2, 3).const(), MASK),
    *(
        case(name, x)
        for name in ("nonzero", "nonzero_numpy")
        for x in (i(2, 3, 2, low=-1, high=2), t([0.0, 0.0]), t(2.0), b(0, 2))
    ),
    case("masked_select", c(2, 3), MASK).order(0),
    case("one_hot", index(4, 2, 3), 5),
    case("one_hot", t([0, 3]), -1),
    case("one_hot", index(4, 0), 2),
    *(case("one_hot", bad, 3).fails() for bad in (t([3]), t([-1]), f(2))),
    case("one_hot", index(4, 0), -1).fails(),
]

CASES = ALONG_A_DIMENSION + ENTRIES + SUBSCRIPTS + MASKS
