from torch_cases import case, f, index, t

REPEATED = t([[1, 3, 1], [0, 1, 3]])

LOOKUPS = [
    case("embedding", f(5, 3), index(5, 2, 4), -1, False, False),
    case("embedding", f(5, 3), REPEATED, 3, False, False),
    case("embedding", f(5, 3), REPEATED, 0, True, False).order(1),
    case("embedding", f(5, 3).to("float64"), REPEATED, -1, True, False).order(1),
    case("embedding", f(5, 3), t(2), -1, False, False),
    *(case("embedding", f(5, 3), bad, -1, False, False).fails() for bad in (t([5]), t([-1]), f(2))),
    case("embedding_dense_backward", f(2, 3, 2), REPEATED, 5, -1, False),
    case("embedding_dense_backward", f(2, 3, 2), REPEATED, 5, 0, True).order(0),
    case("embedding", f(5, 3), REPEATED, 3, False, True).order(1),
    *(
        case("embedding_backward", f(2, 3, 2), REPEATED, 5, 0, False, sparse).order(0)
        for sparse in (False, True)
    ),
    *(
        case("embedding_sparse_backward", f(2, 3, 2), REPEATED, 5, padding, False).order(0)
        for padding in (-1, 1)
    ),
    case("embedding_sparse_backward", f(1, 2), t([1]), 5, 1, False).order(0),
    case("embedding_sparse_backward", f(1, 2), t([1]), 5, -1, True).fails(),
    *(case("embedding_renorm_", f(5, 3), REPEATED, 1.5, p).order(0) for p in (1, 2)),
    case("embedding_renorm_", f(3, 3), REPEATED, 1.5, 2).fails(),
]

SUM, MEAN, MAX = 0, 1, 2
INDICES, OFFSETS = t([1, 3, 1, 0, 4]), t([0, 2, 2])
BAG_OF_LOOKUP, BAG_SIZES = t([0, 0, 2, 2, 2]), t([2, 0, 3])
BAGS = (INDICES, OFFSETS, BAG_OF_LOOKUP, BAG_SIZES)
WINNERS = t([[1, 3], [0, 0], [4, 1]])


def summed_bags(torch, weight, indices, offsets, by_frequency, _mode, sparse, scales, has_end):
    """For a sum, PyTorch leaves the last three results unset, and miscounts frequencies."""
    rows = torch.embedding(weight, indices, -1, by_frequency, sparse)
    sums = torch.embedding_bag(
        rows, torch.arange(len(rows)), offsets, False, SUM, False, scales, has_end
    )
    means = torch.embedding_bag(weight, indices, offsets, False, MEAN, False, None, has_end)
    return sums[0], *means[1:]


def bags(offsets, mode, scales=None, by_frequency=False, has_end=False):
    arguments = (f(5, 2), INDICES, offsets, by_frequency, mode, False, scales, has_end)
    made = case("embedding_bag", *arguments).order(1).recorded()
    return made.against(summed_bags) if mode == SUM else made


POOLED = [
    *(bags(OFFSETS, mode) for mode in (SUM, MEAN, MAX)),
    bags(OFFSETS, SUM, f(5)),
    bags(OFFSETS, SUM, by_frequency=True),
    bags(t([0, 2, 5]), MEAN, has_end=True),
    *(bags(offsets, MEAN).fails() for offsets in (t([1, 2]), t([0, 6]))),
    bags(OFFSETS, MEAN, f(5)).fails(),
    *(
        case(
            "_embedding_bag_dense_backward", f(3, 2), *BAGS, WINNERS, 6, False, mode, scales
        ).recorded()
        for mode, scales in ((SUM, None), (SUM, f(5)), (MEAN, None), (MAX, None))
    ),
    *(
        made.order(0).recorded()
        for mode, scales in ((SUM, f(5)), (MEAN, None))
        for made in (
            case("_embedding_bag_sparse_backward", f(3, 2), *BAGS, 6, False, mode, scales),
            case(
                "_embedding_bag_backward",
                f(3, 2),
                *BAGS,
                WINNERS,
                6,
                False,
                mode,
                mode == SUM,
                scales,
            ),
        )
    ),
    case("_embedding_bag_per_sample_weights_backward", f(3, 2), f(5, 2), *BAGS[:3], SUM),
]

CASES = LOOKUPS + POOLED
