"""Kernels, and choosing them from data."""

import typing as _typing

from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import choose
from bayeskme.kernels.custom import Custom, FromGram, Precomputed
from bayeskme.kernels.delta import Delta
from bayeskme.kernels.dot import Energy, Linear, Polynomial
from bayeskme.kernels.radial import Gaussian, Laplace, Matern, RationalQuadratic

infer: _typing.Callable[..., _typing.Any]  # The package's own `__init__` fills this in.

__all__ = [
    "Custom",
    "Delta",
    "Energy",
    "FromGram",
    "Gaussian",
    "Kernel",
    "Laplace",
    "Linear",
    "Matern",
    "Polynomial",
    "Precomputed",
    "RationalQuadratic",
    "choose",
    "infer",
]
