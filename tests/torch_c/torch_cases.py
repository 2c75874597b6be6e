"""The words in which cases/FAMILY.py are written.

    case("add", f(2, 3), f(3))

names an operator or a kernel, and gives the arguments that C passes; those that have a default
other than None may be left off the end. It serves every function that those arguments fit: the
plain one, its in-place and `_out` forms, and its aliases. A factory's options are one dtype.
"""

import zlib
from dataclasses import dataclass, field, replace
from typing import Callable, Optional

import numpy as np


@dataclass(frozen=True)
class Sample:
    """A tensor argument. Its values are drawn from a seed that only the case's text sets."""

    text: str
    draw: Callable
    dtype: str
    is_constant: bool = False
    steps: tuple = ()

    def __repr__(self):
        steps = "".join(f".{name}{list(arguments)}" for name, arguments in self.steps)
        return f"{self.text}:{self.dtype}{steps}"

    def values(self, seed):
        drawn = self.draw(np.random.RandomState(zlib.crc32(seed.encode())))
        return np.asarray(drawn).astype("float32" if self.dtype == "bfloat16" else self.dtype)

    def to(self, dtype):
        return replace(self, dtype=dtype)

    def const(self):
        """It takes no gradient."""
        return replace(self, is_constant=True)

    def then(self, name, *arguments):
        """The result of a function with one result, such as `.then("t")` for a strided input."""
        return replace(self, steps=(*self.steps, (name, arguments)))

    def map(self, function):
        """With a NumPy function applied, as for a symmetric matrix."""
        return replace(self, text=self.text + "'", draw=lambda r: function(self.draw(r)))


def f(*shape, low=-2, high=2):
    """Uniform float32."""
    return Sample(f"f{shape}[{low},{high}]", lambda r: r.uniform(low, high, shape), "float32")


def pos(*shape):
    return f(*shape, low=0.25, high=3)


def unit(*shape):
    """Inside (0, 1)."""
    return f(*shape, low=0.05, high=0.95)


def i(*shape, low=-9, high=10):
    """Int64, short of `high`."""
    return Sample(f"i{shape}[{low},{high}]", lambda r: r.randint(low, high, shape), "int64")


def index(count, *shape):
    return i(*shape, low=0, high=count)


def b(*shape):
    return Sample(f"b{shape}", lambda r: r.uniform(size=shape) < 0.5, "bool")


def c(*shape):
    draw = lambda r: r.uniform(-2, 2, shape) + 1j * r.uniform(-2, 2, shape)
    return Sample(f"c{shape}", draw, "complex64")


def t(values, dtype=None):
    """These very values: bool, int64, float32 or complex64."""
    kinds = {"b": "bool", "i": "int64", "f": "float32", "c": "complex64"}
    return Sample(f"t({values})", lambda _: values, dtype or kinds[np.asarray(values).dtype.kind])


@dataclass
class Case:
    name: str
    arguments: tuple
    derivatives: int = 2
    tolerance: Optional[float] = None
    is_recorded: bool = False
    must_fail: bool = False
    has_values: bool = True
    symbols: tuple = ()
    out_dtypes: tuple = ()
    reference: Optional[Callable] = field(default=None, repr=False)

    def __str__(self):
        return f"{self.name}{self.arguments}"

    def order(self, derivatives):
        """Compares only this many derivatives."""
        return replace(self, derivatives=derivatives)

    def within(self, tolerance):
        """For an op whose rounding errors are known to be larger than its dtype's usual bound."""
        return replace(self, tolerance=tolerance)

    def recorded(self):
        """Later versions differ from PyTorch 1.7.1, whose outcome is kept in recorded/."""
        return replace(self, is_recorded=True)

    def fails(self):
        """Both sides must refuse it."""
        return replace(self, must_fail=True)

    def uninitialized(self):
        """The values of the results mean nothing."""
        return replace(self, has_values=False, derivatives=0)

    def only(self, *symbols):
        """Serves just these functions, named without `atg_`."""
        return replace(self, symbols=tuple("atg_" + symbol for symbol in symbols))

    def into(self, *dtypes):
        """The destinations' dtypes, or "sparse", where no plain form tells them. Else float32."""
        return replace(self, out_dtypes=dtypes)

    def against(self, reference):
        """`reference(torch, *arguments)` stands for the ATen operator, for one that has a fault."""
        return replace(self, reference=reference)


def case(name, *arguments):
    return Case(name, arguments)
