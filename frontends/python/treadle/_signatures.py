"""The signatures of the extension's functions, for which nanobind has only text."""

import ast
import re
from inspect import Parameter, Signature
from typing import Any


def _parsed(text: str, defaults: tuple[Any, ...] | None) -> Signature:
    """From a line `def name(...) -> ...`, in which `\\1` stands for `defaults[1]`."""
    values = {f"default_{i}": value for i, value in enumerate(defaults or ())}
    text = re.sub(r"\\(\d+)", r"default_\1", text[text.index("(") :])
    definition = ast.parse(f"def f{text}: ...").body[0]
    assert isinstance(definition, ast.FunctionDef)
    given = definition.args
    positional = given.posonlyargs + given.args
    written = dict(zip(reversed(positional), reversed(given.defaults), strict=False))
    written |= {a: d for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True) if d}

    def default_of(argument: ast.arg) -> Any:
        node = written.get(argument)
        if node is None:
            return Parameter.empty
        return values[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)

    kinds = {
        Parameter.POSITIONAL_ONLY: given.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: given.args,
        Parameter.VAR_POSITIONAL: [given.vararg] if given.vararg else [],
        Parameter.KEYWORD_ONLY: given.kwonlyargs,
        Parameter.VAR_KEYWORD: [given.kwarg] if given.kwarg else [],
    }
    return Signature(
        [
            Parameter(argument.arg, kind, default=default_of(argument))
            for kind, arguments in kinds.items()
            for argument in arguments
        ]
    )


def overloads(function: Any) -> list[Signature]:
    """Each form of a native function, without annotations."""
    return [_parsed(text, defaults) for text, _, defaults in function.__nb_signature__]


def signature_of(function: Any) -> Signature | None:
    """What `inspect.signature` gives; None if the overloads differ in their parameters' names."""
    first, *others = overloads(function)
    if any(list(other.parameters) != list(first.parameters) for other in others):
        return None
    is_bound = hasattr(function, "__self__")
    return first.replace(parameters=list(first.parameters.values())[is_bound:])
