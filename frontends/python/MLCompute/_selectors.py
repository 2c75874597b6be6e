"""Makes Objective-C's methods from patterns, in which `[x]` is optional and `{x,y}` is a choice."""

import inspect
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

T = TypeVar("T")

# What the engine, and the conversions on the way to it, raise for bad input.
REFUSALS = (
    BufferError,
    IndexError,
    MemoryError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)

# The factories that a call of the class with no arguments stands for, as it does in Swift.
_PLAIN_FACTORIES = ("cpuDevice", "descriptor", "layer")

_INNERMOST = re.compile(r"\[([^][{}]*)\]|\{([^][{}]*)\}")


def spellings(pattern: str) -> list[str]:
    match = _INNERMOST.search(pattern)
    if match is None:
        return [pattern]
    choices = ["", match[1]] if match[1] is not None else match[2].split(",")
    before, after = pattern[: match.start()], pattern[match.end() :]
    return sorted({name for choice in choices for name in spellings(before + choice + after)})


def keys_of(selector: str) -> tuple[str, ...]:
    """The arguments' names. The first is what follows "With", if anything does."""
    parts = selector.split("_")[:-1]
    if parts:
        first = parts[0].partition("With")[2] or parts[0]
        parts[0] = first if first.startswith("GPU") else first[0].lower() + first[1:]
    return tuple(parts)


def warn(text: str) -> None:
    """Warns in the name of the code that called this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(text, RuntimeWarning, stacklevel=level)


def expect(value: object, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be of class {kind.__name__}, got {type(value).__name__}")
    return value


def expect_each(values: object, kind: type[T], name: str) -> list[T]:
    if not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of {kind.__name__}, got {type(values).__name__}")
    return [expect(value, kind, f"each of {name}") for value in values]


def integer(value: Any, name: str, bits: int = 64) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}")
    if abs(operator.index(value)) >> (bits - 1):
        raise ValueError(f"{name} must fit in {bits} bits, got {value}")
    return operator.index(value)


def integers(values: object, name: str) -> list[int]:
    return [integer(value, f"each of {name}") for value in expect_each(values, object, name)]


def expect_named(values: object, kind: type[T], name: str) -> dict[str, T]:
    """None counts as an empty dictionary."""
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise TypeError(f"{name} must be a dictionary, got {type(values).__name__}")
    return {
        expect(key, str, f"each key of {name}"): expect(value, kind, f"{name}[{key!r}]")
        for key, value in values.items()
    }


def _spelled(
    owner: type,
    selector: str,
    work: Callable[..., Any],
    failure: object,
    caught: tuple[type[Exception], ...] = REFUSALS,
) -> Any:
    """A method that calls `work` with its receiver and its arguments, and warns of a refusal."""
    keys = keys_of(selector)
    title = f"{owner.__name__}.{selector}"

    def call(receiver: object, /, *arguments: object) -> Any:
        if len(arguments) != len(keys):
            raise TypeError(f"{title} takes {len(keys)} arguments, got {len(arguments)}")
        try:
            return work(receiver, dict(zip(keys, arguments, strict=True)))
        except caught as error:
            reason = str(error)
        warn(f"{title}: {reason}")
        return [] if failure == [] else failure

    call.__name__, call.__qualname__, call.__doc__ = selector, title, work.__doc__
    parameters = [inspect.Parameter(k, inspect.Parameter.POSITIONAL_ONLY) for k in ("self", *keys)]
    vars(call)["__signature__"] = inspect.Signature(parameters)
    return call


class _Family:
    def __init__(self, function: Callable[..., Any], pattern: str, *policy: Any) -> None:
        self.function, self.pattern, self.policy = function, pattern, policy

    def __set_name__(self, owner: type, name: str) -> None:
        def work(receiver: object, arguments: dict[str, object]) -> Any:
            first = [arguments.pop(next(iter(arguments)))] if arguments else []
            return self.function(receiver, *first, **arguments)

        work.__doc__ = self.function.__doc__
        setattr(owner, name, self.function)
        for selector in spellings(self.pattern):
            setattr(owner, selector, _spelled(owner, selector, work, *self.policy))


def method(
    pattern: str, failure: object, caught: tuple[type[Exception], ...] = REFUSALS
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Offers a function under each spelling of `pattern`, where a refusal gives `failure`.

    The function gets the first argument by position, and the others by their names.
    """

    def decorate(function: Callable[..., T]) -> Any:
        return _Family(function, pattern, failure, caught)

    return decorate


class Object:
    """A class whose factories are a table, and are also its keyword constructors."""

    # For each pattern, the arguments that `_make` gets besides the caller's.
    _factories: ClassVar[dict[str, dict[str, Any]]] = {}
    _constructors: ClassVar[dict[tuple[str, ...], str]] = {}

    def __init_subclass__(cls) -> None:
        own = vars(cls).get("_factories", {})
        fixed = {name: given for pattern, given in own.items() for name in spellings(pattern)}
        for selector, arguments in fixed.items():
            cls._add_factory(selector, arguments)
        # Of the factories that have the same keys, the last in the alphabet wins.
        named = [name for name in sorted(fixed) if keys_of(name) or name in _PLAIN_FACTORIES]
        cls._constructors = cls._constructors | {keys_of(name): name for name in named}

    @classmethod
    def _add_factory(cls, selector: str, fixed: dict[str, Any]) -> None:
        def work(_: object, arguments: dict[str, object]) -> Any:
            return cls._make(**fixed, **arguments)

        setattr(cls, selector, classmethod(_spelled(cls, selector, work, None)))

    @classmethod
    def _make(cls, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(f"{cls.__name__} has no factory")

    def __new__(cls, **keywords: object) -> Any:
        selector = cls._constructors.get(tuple(keywords))
        if selector is None:
            known = "; ".join(", ".join(keys) for keys in cls._constructors if keys)
            raise TypeError(
                f"{cls.__name__} has no constructor with the keywords ({', '.join(keywords)}). "
                f"It has: {known or 'none'}"
            )
        return getattr(cls, selector)(*keywords.values())

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
