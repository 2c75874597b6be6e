"""Trees: dicts, lists and tuples, nested to any depth, around leaves of any other type.

A leaf's path is its keys and positions joined by dots, such as "layers.0.weight". A tree that
contains itself raises `ValueError`.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any, TypeVar, overload

from treadle.core import _trees

__all__ = [
    "tree_flatten",
    "tree_map",
    "tree_map_with_path",
    "tree_merge",
    "tree_reduce",
    "tree_unflatten",
]

_BRANCHES = (dict, list, tuple)
_CYCLE = "A tree must not contain itself, but a {} in this one does."

_Result = TypeVar("_Result")
_IsLeaf = Callable[[Any], bool] | None
_Visit = Generator[tuple[Any, ...], Any, _Result]


def _walk(visit: Callable[..., _Visit[_Result]], root: Any, *arguments: Any) -> _Result:
    """Runs a recursive algorithm without using the call stack.

    `visit(node, *arguments)` is a generator. In place of calling itself it yields the arguments,
    and is sent the result.
    """
    visits = [(visit(root, *arguments), root)]
    ancestors = {id(root)}
    result: Any = None
    while visits:
        try:
            call = visits[-1][0].send(result)
        except StopIteration as finished:
            result = finished.value
            ancestors.remove(id(visits.pop()[1]))
            continue
        node = call[0]
        if id(node) in ancestors:
            raise ValueError(_CYCLE.format(type(node).__name__))
        ancestors.add(id(node))
        visits.append((visit(*call), node))
        result = None
    final: _Result = result
    return final


def _entries(branch: Any) -> Iterable[tuple[Any, Any]]:
    return branch.items() if isinstance(branch, dict) else enumerate(branch)


def _is_branch(node: Any, is_leaf: _IsLeaf) -> bool:
    return not (is_leaf is not None and is_leaf(node)) and isinstance(node, _BRANCHES)


def _like(branch: Any, children: list[Any]) -> Any:
    """A branch of the same kind around new children. Every kind of dict becomes a plain one."""
    if isinstance(branch, dict):
        return dict(zip(branch, children, strict=True))
    if hasattr(branch, "_fields"):
        return type(branch)(*children)
    return type(branch)(children)


def _leaves(tree: Any, is_leaf: _IsLeaf = None) -> Iterator[tuple[list[Any], Any]]:
    """Each leaf with the keys that lead to it. That list is only valid until the next leaf."""
    if not _is_branch(tree, is_leaf):
        yield [], tree
        return
    keys: list[Any] = [None]
    ancestors = {id(tree): iter(_entries(tree))}
    while ancestors:
        for key, child in next(reversed(ancestors.values())):
            keys[-1] = key
            if not _is_branch(child, is_leaf):
                yield keys, child
                continue
            if id(child) in ancestors:
                raise ValueError(_CYCLE.format(type(child).__name__))
            ancestors[id(child)] = iter(_entries(child))
            keys.append(None)
            break
        else:
            ancestors.popitem()
            keys.pop()


def _dotted(keys: Iterable[Any]) -> str:
    return ".".join(map(str, keys))


def _map(
    fn: Callable[..., Any], tree: Any, rest: tuple[Any, ...], is_leaf: _IsLeaf, keys: list[Any]
) -> Any:
    """`tree_map`, which keeps the way to the current leaf at the end of `keys`."""

    def visit(branch: Any, others: Any) -> _Visit[Any]:
        children = []
        for key, child in _entries(branch):
            keys.append(key)
            try:
                partners = [other[key] for other in others] if others else others
            except LookupError as error:
                raise type(error)(f"One of the other trees lacks '{_dotted(keys)}'.") from error
            if _is_branch(child, is_leaf):
                children.append((yield child, partners))
            else:
                children.append(fn(child, *partners))
            keys.pop()
        return _like(branch, children)

    return _walk(visit, tree, rest) if _is_branch(tree, is_leaf) else fn(tree, *rest)


def tree_map(fn: Callable[..., Any], tree: Any, *rest: Any, is_leaf: _IsLeaf = None) -> Any:
    """Applies a function to each leaf.

    Args:
        fn: It takes a leaf, and what each of `rest` holds at the same place.
        tree: The tree.
        *rest: Further trees, which may hold more than `tree` does.
        is_leaf: A function that says which branches count as leaves.

    Returns:
        A tree like `tree`, of the results.

    Example:
        >>> tree_map(lambda a, b: a + b, {"x": [1, 2]}, {"x": [10, 20]})
        {'x': [11, 22]}
    """
    if is_leaf is not None:
        return _map(fn, tree, rest, is_leaf, [])
    rows: list[tuple[Any, ...]] = []
    outline = _trees.Outline(tree, rest, rows)
    mapped: Any = outline.fill([fn(*row) for row in rows])
    return mapped


def tree_map_with_path(
    fn: Callable[..., Any], tree: Any, *rest: Any, is_leaf: _IsLeaf = None, path: Any = None
) -> Any:
    """As `tree_map`, but the function also gets each leaf's path.

    Args:
        fn: It takes the path, the leaf, and what each of `rest` holds there.
        tree: The tree.
        *rest: Further trees, which may hold more than `tree` does.
        is_leaf: A function that says which branches count as leaves.
        path: What all paths start with.

    Returns:
        A tree like `tree`, of the results.

    Example:
        >>> tree_map_with_path(lambda path, leaf: path, {"x": [1, 2]})
        {'x': ['x.0', 'x.1']}
    """
    keys = [path] if path else []

    def with_path(*leaves: Any) -> Any:
        return fn(_dotted(keys) if keys else path, *leaves)

    return _map(with_path, tree, rest, is_leaf, keys)


@overload
def tree_flatten(
    tree: Any,
    prefix: str = "",
    is_leaf: _IsLeaf = None,
    destination: list[tuple[str, Any]] | None = None,
) -> list[tuple[str, Any]]: ...
@overload
def tree_flatten(
    tree: Any, prefix: str = "", is_leaf: _IsLeaf = None, *, destination: dict[str, Any]
) -> dict[str, Any]: ...
def tree_flatten(
    tree: Any,
    prefix: str = "",
    is_leaf: _IsLeaf = None,
    destination: list[tuple[str, Any]] | dict[str, Any] | None = None,
) -> list[tuple[str, Any]] | dict[str, Any]:
    """Lists the leaves with their paths.

    Args:
        tree: The tree.
        prefix: Less its first character, it starts each path: ".model" gives "model.layers.0".
        is_leaf: A function that says which branches count as leaves.
        destination: A list or a dict to add the pairs to.

    Returns:
        `destination`, or else a new list, with a (path, leaf) pair for each leaf.

    Example:
        >>> tree_flatten({"x": [1, 2], "y": 3})
        [('x.0', 1), ('x.1', 2), ('y', 3)]
    """
    pairs = ((_dotted([prefix, *keys])[1:], leaf) for keys, leaf in _leaves(tree, is_leaf))
    if destination is None:
        return list(pairs)
    if isinstance(destination, list):
        destination.extend(pairs)
    elif isinstance(destination, dict):
        destination.update(pairs)
    else:
        kind = type(destination).__name__
        raise ValueError(f"[tree_flatten] destination must be a list or a dict, got {kind}")
    return destination


def _is_position(key: str) -> bool:
    return key.isascii() and key.isdigit() and (key == "0" or key[0] != "0")


def tree_unflatten(tree: Iterable[tuple[str, Any]] | Mapping[str, Any]) -> Any:
    """Undoes `tree_flatten`.

    A branch whose keys are all positions becomes a list, with `{}` in its gaps. A leaf whose path
    also leads to other leaves goes under the key "".

    Args:
        tree: The (path, leaf) pairs, or a dict of them.

    Returns:
        Dicts and lists around the leaves.

    Example:
        >>> tree_unflatten([("x.0", 1), ("x.1", 2), ("y", 3)])
        {'x': [1, 2], 'y': 3}
    """
    root: dict[str | None, Any] = {}  # Each node keeps its own leaf under None.
    for path, leaf in tree.items() if isinstance(tree, Mapping) else tree:
        node = root
        for key in path.split(".") if path else ():
            node = node.setdefault(key, {})
        if None in node:
            raise ValueError(f"[tree_unflatten] the path '{path}' occurs twice")
        node[None] = leaf

    def visit(node: dict[str | None, Any]) -> _Visit[Any]:
        if len(node) == 1 and None in node:
            return node[None]
        children = {}
        for key, child in node.items():
            children[key or ""] = child if key is None else (yield (child,))
        if not all(map(_is_position, children)):
            return children
        length = max(map(int, children), default=-1) + 1
        return [children.get(str(position), {}) for position in range(length)]

    return _walk(visit, root)


def tree_reduce(
    fn: Callable[[Any, Any], Any], tree: Any, initializer: Any = None, is_leaf: _IsLeaf = None
) -> Any:
    """Folds the leaves into one value.

    Args:
        fn: It takes the total so far and a leaf, and returns the new total.
        tree: The tree.
        initializer: The first total; by default the first leaf.
        is_leaf: A function that says which branches count as leaves.

    Returns:
        The last total.

    Example:
        >>> tree_reduce(lambda total, x: total + x.size, nn.Linear(3, 2).parameters(), 0)
        8
    """
    total = initializer
    for _, leaf in _leaves(tree, is_leaf):
        total = leaf if total is None else fn(total, leaf)
    return total


def _is_empty(node: Any) -> bool:
    return isinstance(node, _BRANCHES) and not node


def _same_kind(a: Any, b: Any) -> bool:
    """Whether both are dicts, or both are sequences."""
    return any(isinstance(a, kind) and isinstance(b, kind) for kind in (dict, (list, tuple)))


def tree_merge(tree_a: Any, tree_b: Any, merge_fn: Callable[[Any, Any], Any] | None = None) -> Any:
    """Joins two trees. `None` and an empty branch give way to the other tree.

    Args:
        tree_a: The first tree.
        tree_b: The second.
        merge_fn: It takes what both hold at one place. Without it, that is an error.

    Returns:
        A tree with the leaves of both.

    Example:
        >>> tree_merge({"x": 1, "y": 2}, {"y": 3}, max)
        {'x': 1, 'y': 3}
    """
    keys: list[Any] = []

    def choose(a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        if _is_empty(a) != _is_empty(b):
            return b if _is_empty(a) else a
        if _is_empty(a):
            raise ValueError(
                f"[tree_merge] cannot merge a {type(a).__name__} with a {type(b).__name__}, "
                f"at '{_dotted(keys)}'"
            )
        if merge_fn is None:
            raise ValueError(
                f"[tree_merge] both trees hold something at '{_dotted(keys)}'; give a merge_fn"
            )
        return merge_fn(a, b)

    def visit(a: Any, b: Any) -> _Visit[Any]:
        if isinstance(a, dict):
            pairs = {key: (a.get(key), b.get(key)) for key in (*a, *b)}
        else:
            pairs = dict(enumerate(zip_longest(a, b)))
        merged = {}
        for key, pair in pairs.items():
            keys.append(key)
            merged[key] = (yield pair) if _same_kind(*pair) else choose(*pair)
            keys.pop()
        return merged if isinstance(a, dict) else _like(a or b or a, list(merged.values()))

    return _walk(visit, tree_a, tree_b) if _same_kind(tree_a, tree_b) else choose(tree_a, tree_b)
