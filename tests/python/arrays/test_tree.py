"""The tree utilities."""

from collections import OrderedDict, namedtuple

import pytest

from treadle.utils import (
    tree_flatten,
    tree_map,
    tree_map_with_path,
    tree_merge,
    tree_reduce,
    tree_unflatten,
)

Point = namedtuple("Point", "x y")
TREE = {"a": [1, {"b": 2}], "c": (3, 4), "empty": []}
PAIRS = [("a.0", 1), ("a.1.b", 2), ("c.0", 3), ("c.1", 4)]


def test_map_keeps_the_kinds_of_branches():
    mapped = tree_map(str, [Point(1, 2), (3,), OrderedDict(k=None)])
    assert mapped == [("1", "2"), ("3",), {"k": "None"}]
    assert [type(branch) for branch in mapped] == [Point, tuple, dict]


def test_map_follows_the_order_of_an_ordered_dict_and_takes_a_bare_leaf():
    ordered = OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    assert list(tree_map(str, ordered).items()) == [("b", "2"), ("a", "1")]
    assert tree_map(lambda *leaves: leaves, None, [1]) == (None, [1])


def test_map_survives_a_function_that_empties_the_tree():
    tree = {"a": [1, 2], "b": 3}
    assert tree_map(lambda x: tree.clear() or -x, tree) == {"a": [-1, -2], "b": -3}


def test_map_reads_other_trees_that_may_be_larger():
    assert tree_map(lambda a, b: (a, b), {"x": [1]}, {"x": [[2], 3], "y": 4}) == {"x": [(1, [2])]}


@pytest.mark.parametrize(("other", "error"), [({"x": [1]}, IndexError), ({}, KeyError)])
def test_map_names_what_another_tree_lacks(other, error):
    with pytest.raises(error, match="lacks 'x"):
        tree_map(max, {"x": [1, 2]}, other)


def test_map_with_path_passes_dotted_paths():
    paths = tree_map_with_path(lambda path, _: path, TREE, path="root")
    assert paths == {
        "a": ["root.a.0", {"b": "root.a.1.b"}],
        "c": ("root.c.0", "root.c.1"),
        "empty": [],
    }


def test_is_leaf_stops_the_descent():
    is_tuple = lambda node: isinstance(node, tuple)
    assert tree_map(repr, [(1, 2), [3]], is_leaf=is_tuple) == ["(1, 2)", ["3"]]
    assert tree_flatten([(1, 2)], is_leaf=is_tuple) == [("0", (1, 2))]
    assert tree_reduce(lambda n, _: n + 1, TREE, 0, is_leaf=is_tuple) == 3


def test_flatten():
    assert tree_flatten(TREE) == PAIRS
    assert tree_flatten(7) == [("", 7)]
    assert tree_flatten([7], prefix=".model") == [("model.0", 7)]
    assert tree_flatten(TREE, destination={"z": 0}) == {"z": 0, **dict(PAIRS)}
    with pytest.raises(ValueError, match="list or a dict"):
        tree_flatten(TREE, destination=())


@pytest.mark.parametrize(
    ("pairs", "tree"),
    [
        (PAIRS, {"a": [1, {"b": 2}], "c": [3, 4]}),
        ({"2": "c", "0": "a"}, ["a", {}, "c"]),
        ({"01": "a", "1": "b"}, {"01": "a", "1": "b"}),
        ({"a": 1, "a.b": 2}, {"a": {"": 1, "b": 2}}),
        ({"a": [1], "b": None}, {"a": [1], "b": None}),
        ([("", 7)], 7),
        ([], []),
    ],
)
def test_unflatten(pairs, tree):
    assert tree_unflatten(pairs) == tree


def test_unflatten_refuses_a_repeated_path():
    with pytest.raises(ValueError, match="'a.b' occurs twice"):
        tree_unflatten([("a.b", 1), ("a.b", 2)])


def test_reduce_goes_from_left_to_right():
    assert tree_reduce(lambda total, digit: 10 * total + digit, TREE) == 1234
    assert tree_reduce(lambda total, digit: 10 * total + digit, TREE, 9) == 91234


def test_merge_fills_vacancies():
    merged = tree_merge({"a": [1, {}], "b": {}}, {"a": [None, 2, 3], "b": {}, "c": []})
    assert merged == {"a": [1, 2, 3], "b": {}, "c": []}


def test_merge_needs_a_function_for_clashes():
    assert tree_merge(Point(1, [2]), Point(10, [20]), lambda a, b: a + b).y == [22]
    with pytest.raises(ValueError, match="at 'a.0'"):
        tree_merge({"a": [1]}, {"a": [2]})
    with pytest.raises(ValueError, match="a dict with a list"):
        tree_merge({}, [])


def test_depth_is_not_limited_by_the_call_stack():
    depth = 5000
    tree = 1
    for _ in range(depth):
        tree = [tree]
    path = ".".join("0" * depth)
    assert tree_flatten(tree_map(lambda x: x + 1, tree)) == [(path, 2)]
    assert tree_flatten(tree_map_with_path(lambda p, _: p, tree)) == [(path, path)]
    assert tree_reduce(max, tree_unflatten([(path, 3)])) == 3
    assert tree_reduce(max, tree_merge(tree, tree, lambda a, b: a + b)) == 2


@pytest.mark.parametrize(
    "utility",
    [
        tree_flatten,
        lambda tree: tree_map(str, tree),
        lambda tree: tree_map_with_path(lambda *_: 0, tree),
        lambda tree: tree_reduce(max, tree),
        lambda tree: tree_merge(tree, tree, max),
    ],
    ids=["flatten", "map", "map_with_path", "reduce", "merge"],
)
def test_a_branch_may_be_shared_but_not_contain_itself(utility):
    shared = [1]
    assert utility([shared, [shared]]) == utility([[1], [[1]]])
    shared.append({"again": shared})
    with pytest.raises(ValueError, match="must not contain itself"):
        utility([shared])
