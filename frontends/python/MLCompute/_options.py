"""Classes whose properties are the options of a native layer or optimizer."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from MLCompute._selectors import Object
from MLCompute._tensors import plain

Options = dict[str, Any]
# An option, one entry of an option that is a list, or a function of all options.
Property = str | tuple[str, int] | Callable[[Options], Any]
Properties = dict[str, Property]
D = TypeVar("D", bound="Descriptor")

# The arguments for which None means the default, or that the engine reports as missing.
_NULLABLE = frozenset(
    """attentionBiases beta biases dilationRates gamma maximumNorm mean pNorm paddingIndex
    paddingSizes peepholeWeights stride strides variance weights""".split()  # noqa: SIM905
)


def same(*names: str) -> Properties:
    """Properties that have the names of their options."""
    return {name: name for name in names}


def as_flag(options: Options, key: str, name: str) -> None:
    """Turns the argument `key`, of an enumeration with two cases, into the option `name`."""
    value = options.pop(key, 0)
    if value not in (0, 1):
        raise ValueError(f"{key} must be 0 or 1, got {value!r}")
    options[name] = bool(value)


class Configured(Object):
    """A factory's argument sets the option of the property that has its name, if there is one."""

    _properties: ClassVar[Properties] = {}
    # The options of the other arguments, unless they have the same names.
    _aliases: ClassVar[dict[str, str]] = {}
    _options: Options

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, source in vars(cls).get("_properties", {}).items():
            cls._add_property(name, source)

    @classmethod
    def _add_property(cls, name: str, source: Property) -> None:
        def read(self: Configured) -> Any:
            options = self._options
            if callable(source):
                return source(options)
            value = options[source] if isinstance(source, str) else options[source[0]][source[1]]
            return (list(value) or None) if isinstance(value, list) else value

        read.__name__, read.__qualname__ = name, f"{cls.__name__}.{name}"
        setattr(cls, name, read)

    @classmethod
    def _options_from(cls, arguments: dict[str, Any], inherited: Options) -> Options:
        options = dict(inherited)
        for key, value in arguments.items():
            if value is None and key not in _NULLABLE:
                raise TypeError(f"{key} must not be None")
            target = cls._properties.get(key, cls._aliases.get(key, key))
            if isinstance(target, tuple):
                options.setdefault(target[0], [1, 1])[target[1]] = plain(value)
            else:
                options[key if callable(target) else target] = plain(value)
        cls._prepare(options)
        return options

    @staticmethod
    def _prepare(options: Options) -> None:
        """Translates the arguments that are not simply options."""


class Descriptor(Configured):
    """Options short of the tensors."""

    # Those that the engine lacks, or has other defaults for.
    _defaults: ClassVar[Options] = {}

    @classmethod
    def _make(cls: type[D], **arguments: Any) -> D:
        return cls._of(cls._options_from(arguments, {}))

    @classmethod
    def _of(cls: type[D], options: Options) -> D:
        descriptor = object.__new__(cls)
        given = cls._defaults | options
        descriptor._options = {key: given[key] for key in cls._defaults} | cls._checked(given)
        return descriptor

    @classmethod
    def _checked(cls, options: Options) -> Options:
        """All the options that the engine has, with their defaults."""
        raise NotImplementedError

    def copy(self: D) -> D:
        return self._of(self._options)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._options == vars(other)["_options"]

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={getattr(self, name)()!r}" for name in self._properties)
        return f"<{type(self).__name__} {listed}>"
