"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Everything that lets loops vectorise, except the flags that assume NaN away: NaN is a missing sample.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: F) -> F:
    """Compile with numba: cached on disk, releasing the GIL.

    Numba does not notice a change to a jitted callee in another file, so a kernel calls only
    kernels of its own module.
    """
    return cast(F, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))
