from math import inf

import numpy as np
from torch_cases import case, f, index, pos, t, unit

NONE, MEAN, SUM = REDUCTIONS = (0, 1, 2)
SIGNS = t([1.0, -1.0, -1.0, 1.0]).const()


def weights(*shape):
    return pos(*shape).const()


def gradient(reduction, *shape):
    return f(*shape) if reduction == NONE else f()


def resizing(name, *arguments):
    """PyTorch's `_out` form does not give its destination the right sizes."""
    return case(name, *arguments).against(lambda torch, *a: getattr(torch.ops.aten, name)(*a))


def pointwise(r):
    g, x = gradient(r, 2, 4), f(2, 4)
    probabilities = unit(2, 4).const()
    logits = "binary_cross_entropy_with_logits"
    return [
        *(resizing(name, x, x, r) for name in ("mse_loss", "l1_loss")),
        case("mse_loss_backward", g, x, x, r),
        case("l1_loss_backward", g, x, x, r).recorded(),
        resizing("smooth_l1_loss", x, x, r, 1.5),
        case("smooth_l1_loss_backward", g, x, x, r, 1.5),
        case("soft_margin_loss", x, x.const(), r),
        case("soft_margin_loss_backward", g, x, x.const(), r),
        case("kl_div", x, probabilities, r, False),
        case("kl_div", x, x, r, True).order(1),
        case("kl_div_backward", g, x, probabilities, r, r == SUM).recorded(),
        resizing("binary_cross_entropy", unit(2, 4), probabilities, weights(4), r),
        resizing("binary_cross_entropy_backward", g, unit(2, 4), probabilities, weights(4), r),
        case(logits, x, unit(2, 4), weights(2, 1), weights(4), r).order(1),
        case(logits + "_backward", g, x, probabilities, weights(4), weights(4), r).recorded(),
        case("hinge_embedding_loss", x, SIGNS, 0.5, r),
        case("margin_ranking_loss", f(4), f(4), SIGNS, 0.5, r),
        case("poisson_nll_loss", pos(2, 4), pos(2, 4), r == MEAN, r != SUM, 1e-3, r),
    ]


def likelihoods(name, r, shape, labels):
    g, x, total = gradient(r, *labels.values("").shape), f(*shape), t(4.0).const()
    return [
        case(name, x, labels, None, r, -100),
        case(name, x, labels, weights(shape[1]), r, 1),
        case(name + "_backward", g, x, labels, None, r, -100, total),
        case(name + "_backward", g, x, labels, t([0.5, 3.0, 1.75]).const(), r, 1, total),
    ]


POINTWISE = [
    *(made for r in REDUCTIONS for made in pointwise(r)),
    resizing("mse_loss", f(2, 3), f(3).const(), MEAN).order(0),
    case("mse_loss", f(2, 3), f(2), MEAN).fails(),
    resizing("smooth_l1_loss", f(5), f(5), MEAN, 0.0).order(1),
    case("smooth_l1_loss", f(5), f(5), MEAN, -1.0).only("smooth_l1_loss").fails(),
    case("kl_div", f(3), t([0.0, -0.5, 0.5]).const(), NONE, False).recorded(),
    case("kl_div", f(3), unit(3), SUM, False).order(1),
    resizing(
        "binary_cross_entropy", t([0.0, 1.0, 1.0]), t([1.0, 0.0, 1.0]).const(), None, NONE
    ).order(1),
    resizing("binary_cross_entropy", unit(3, 1), unit(3).const(), None, MEAN).order(1),
    resizing("binary_cross_entropy", t([1.5]), t([1.0]), None, MEAN).fails(),
    resizing("binary_cross_entropy", unit(3), unit(2), None, MEAN).fails(),
    case("binary_cross_entropy_with_logits", t([-90.0, 0.0, 90.0]), unit(3), None, None, NONE),
    case("margin_ranking_loss", t([1.0, 2.0]), t([1.0, 0.0]), t([1, -1]), 0.0, SUM),
]

CLASSES = [
    *(made for r in REDUCTIONS for made in likelihoods("nll_loss", r, (4, 3), t([2, 1, 0, 2]))),
    *(
        made
        for r in REDUCTIONS
        for made in likelihoods("nll_loss2d", r, (2, 3, 1, 2), t([[[2, 1]], [[0, 2]]]))
    ),
    case("nll_loss", t([[-inf, -1.0], [-2.0, -3.0]]), t([-100, 1]), None, MEAN, -100),
    case("nll_loss", f(1, 2), t([-100]), None, MEAN, -100).recorded(),
    case("nll_loss", f(3), t([2]), None, NONE, -100).fails().recorded(),
    *(
        case("nll_loss", f(2, 3), labels, None, MEAN, -100).fails()
        for labels in (t([0, 3]), t([0, -1]), index(3, 3), f(2))
    ),
    case("nll_loss", f(2, 3), index(3, 2), weights(2), MEAN, -100).fails(),
    case("nll_loss2d", f(2, 3, 2, 2), index(3, 2, 2, 1), None, MEAN, -100).fails(),
]

LISTS = t([[3, 0, -1, 1], [1, 2, 1, 0], [-1, 2, 0, 0]])
LISTED = t([[1.0, 0, 0, 1], [1, 1, 1, 0], [0, 0, 0, 0]]).const()


def margins(r):
    g, x = gradient(r, 3), f(3, 4)
    return [
        case("multi_margin_loss_backward", g, x, index(4, 3), 1, 1.0, None, r),
        case("multi_margin_loss_backward", g, x, index(4, 3), 2, 0.5, weights(4), r),
        case("multilabel_margin_loss", x, LISTS, r),
        case("multilabel_margin_loss_backward", g, x, LISTS, r, LISTED),
        case("cosine_embedding_loss", f(4, 3), f(4, 3), SIGNS, -0.5, r),
        case("triplet_margin_loss", x, x, x, 1.5, 1 + r, 1e-3, r == MEAN, r),
    ]


MARGINS = [
    *(made for r in REDUCTIONS for made in margins(r)),
    case("multi_margin_loss_backward", f(), f(4), t([1]), 1, 1.0, None, MEAN),
    case("multi_margin_loss_backward", f(), f(2, 4), t([1, 4]), 1, 1.0, None, MEAN).fails(),
    case("multi_margin_loss_backward", f(), f(2, 4), t([1, 0]), 3, 1.0, None, MEAN).fails(),
    case("multilabel_margin_loss", f(3), t([1, -1, 0]), NONE),
    case("multilabel_margin_loss", f(2), t([-1, -1]), SUM),
    case("multilabel_margin_loss", f(3), t([1, 3, 0]), SUM).fails(),
    case("multilabel_margin_loss", f(3, 3), LISTS, SUM).fails(),
]


def log_probabilities(*shape):
    return f(*shape).map(lambda x: x - np.log(np.exp(x).sum(-1, keepdims=True)))


def ctc_gradient(torch, grad, x, targets, inputs, lengths, _losses, _alphas, blank, zero_infinity):
    """Hands the backward op the results of the forward one."""
    problem = (x, targets, inputs, lengths)
    results = torch._ctc_loss(*problem, blank, zero_infinity)
    return torch.ops.aten._ctc_loss_backward(grad, *problem, *results, blank, zero_infinity)


SPEECH = log_probabilities(6, 3, 4)
WORDS = t([[1, 1, 2], [3, 2, 0], [0, 0, 0]])

ALIGNMENTS = [
    *(case("ctc_loss", SPEECH, WORDS, [6, 4, 5], [3, 2, 0], 0, r, False) for r in REDUCTIONS),
    case("ctc_loss", SPEECH, t([0, 0, 1, 2], "int32"), t([6, 5, 2]), t([2, 1, 1]), 3, MEAN, False),
    case("ctc_loss", SPEECH.to("float64"), WORDS, [6, 6, 6], [3, 1, 0], 0, SUM, False),
    *(case("ctc_loss", SPEECH, WORDS, [3, 4, 5], [3, 2, 0], 0, NONE, z) for z in (False, True)),
    case("ctc_loss", SPEECH, WORDS, [7, 4, 5], [3, 2, 0], 0, MEAN, False).fails(),
    case("ctc_loss", SPEECH, WORDS, [6, 4, 5], [4, 2, 0], 0, MEAN, False).fails(),
    case("ctc_loss", SPEECH, WORDS, [6, 4], [3, 2], 0, MEAN, False).fails(),
    case("ctc_loss", SPEECH, WORDS, [6, 4, 5], [3, 2, 0], 4, MEAN, False).fails(),
    case("_ctc_loss", log_probabilities(4, 2, 3), t([[1, 1], [2, 1]]), [4, 4], [2, 2], 0, False),
    case(
        "_ctc_loss_backward", f(3), SPEECH, WORDS, [6, 4, 5], [3, 2, 0], f(3), f(3, 6, 7), 0, False
    )
    .against(ctc_gradient)
    .order(0),
]

CASES = POINTWISE + CLASSES + MARGINS + ALIGNMENTS
