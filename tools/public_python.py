"""Lists the public Python interface of the built package, for the API check and the reference."""

import enum
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from types import ModuleType, WrapperDescriptorType
from typing import Any, NamedTuple

from treadle import _signatures

PACKAGES = ("treadle", "MLCompute")
# Python makes these, and not in every version.
MACHINERY = {"__buffer__", "__release_buffer__", "__new__", "__init_subclass__", "__annotate__"}


class Entry(NamedTuple):
    name: str  # Within its module, such as "array.sum".
    value: Any
    forms: list[str]  # What follows the name: "(a, axis=None)" for each overload, " = 3", or "".
    doc: str
    is_inherited: bool = False  # From a public class, which has its own entry for it.


def is_ours(value: object) -> bool:
    return str(getattr(value, "__module__", "")).split(".")[0] in (*PACKAGES, "mlx")


def modules() -> Iterator[ModuleType]:
    waiting = [importlib.import_module(name) for name in PACKAGES]
    while waiting:
        module = waiting.pop(0)
        yield module
        prefix = module.__name__ + "."
        if hasattr(module, "__path__"):
            names = [found.name for found in pkgutil.iter_modules(module.__path__)]
            waiting += [importlib.import_module(prefix + n) for n in names if n[0] != "_"]
        else:  # The extension holds its submodules.
            waiting += [
                value
                for name, value in vars(module).items()
                if name[0] != "_" and inspect.ismodule(value) and value.__name__ == prefix + name
            ]


def _default_text(value: object) -> str:
    if isinstance(value, enum.Enum):
        return value.name
    text = getattr(value, "__name__", None) or repr(value)
    return "..." if "<" in text else text.removeprefix("mlx.core.")


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def _form(signature: inspect.Signature, is_method: bool) -> str:
    parameters = []
    for parameter in list(signature.parameters.values())[is_method:]:
        default = parameter.default
        if default is not parameter.empty:
            default = _Verbatim(_default_text(default))
        parameters.append(parameter.replace(default=default, annotation=parameter.empty))
    return str(inspect.Signature(parameters))


def arguments_in(doc: str) -> dict[str, str]:
    """What the "Args:" sections of a docstring say, by name."""
    described = {}
    for section in re.findall(r"^Args:\n((?: {4}.*\n?)+)", doc, re.MULTILINE):
        for name, text in re.findall(r"^ {4}(\S+): (.*(?:\n {8}.*)*)", section, re.MULTILINE):
            described[name] = " ".join(text.split())
    return described


def _describe(value: Any, is_method: bool = False) -> tuple[list[str], str]:
    if isinstance(value, staticmethod | classmethod):
        return _describe(value.__func__, isinstance(value, classmethod))
    if overloads := getattr(value, "__nb_signature__", None):
        forms = [_form(signature, is_method) for signature in _signatures.overloads(value)]
        docs = [doc for _, doc, _ in overloads if doc]
        return list(dict.fromkeys(forms)), "\n\n".join(dict.fromkeys(docs))
    if isinstance(value, property):
        return [""], _describe(value.fget, True)[1]
    if inspect.isclass(value):
        return [""], inspect.cleandoc(value.__doc__ or "")
    if inspect.isfunction(value) or inspect.isbuiltin(value) or hasattr(value, "__wrapped__"):
        return [_form(inspect.signature(value), is_method)], inspect.cleandoc(value.__doc__ or "")
    if isinstance(value, enum.Enum):
        return [f" = {value.value}"], ""
    return [f" = {value}" if isinstance(value, int | float) else ""], ""


def _is_public_member(name: str, value: object) -> bool:
    if name.startswith("__") and name not in MACHINERY:
        if isinstance(value, WrapperDescriptorType):
            return name != "__init__"  # That one only says that there is no constructor.
        return hasattr(value, "__nb_signature__") or (inspect.isfunction(value) and is_ours(value))
    return name[0] != "_"


def _members(name: str, cls: type, public: set[type]) -> Iterator[Entry]:
    if issubclass(cls, enum.Enum):
        for case, member in cls.__members__.items():
            yield Entry(f"{name}.{case}", member, *_describe(member))
        return
    inherited = {base for parent in public & set(cls.__mro__[1:]) for base in parent.__mro__}
    seen = set()
    for owner in filter(is_ours, cls.__mro__):
        for key, value in vars(owner).items():
            if key not in seen and _is_public_member(key, value):
                yield Entry(f"{name}.{key}", value, *_describe(value, True), owner in inherited)
            seen.add(key)


def _exported(module: ModuleType) -> dict[str, Any]:
    names = getattr(module, "__all__", None) or [n for n in vars(module) if n[0] != "_"]
    return {name: getattr(module, name) for name in sorted(names)}


def interface() -> dict[str, list[Entry]]:
    """The entries of each public module. A class is followed by its members."""
    exported = {module.__name__: _exported(module) for module in modules()}
    public = {v for values in exported.values() for v in values.values() if inspect.isclass(v)}
    entries: dict[str, list[Entry]] = {}
    for module, values in exported.items():
        entries[module] = []
        for name, value in values.items():
            entries[module].append(Entry(name, value, *_describe(value)))
            if inspect.isclass(value):
                entries[module] += _members(name, value, public)
    return entries
