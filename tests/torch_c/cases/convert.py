from torch_cases import b, case, f, i, pos

turned = f(2, 3).then("t")
NAMES = ["byte", "char", "double", "float", "half", "int", "long", "short"]

CASES = [
    *(case(f"_cast_{name}", pos(2, 3), False) for name in NAMES),
    *(case(name, y) for name in ("clone", "contiguous") for y in (f(2, 3), turned, b())),
    case("clone", f(3, 4).then("select", 1, 2)),
    case("to", f(2), -1).against(lambda torch, x, device: x.to(device)),
    case("to", f(2), "int16").only("totype").against(lambda torch, x, dtype: x.to(dtype)),
    *(
        case("to", turned, dtype, False, copy)
        for dtype in ("float32", "float64", "bool")
        for copy in (False, True)
    ),
    case("to", f(2), i(3), False, False),
    case("to", i(2), -1, "float16", False, False),
    case("type_as", i(2), f(3)),
]
