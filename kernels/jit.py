"""The one way that kernels are compiled."""

from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

# Everything that lets loops vectorise, except the flags that assume NaN away: NaN is a missing sample.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, with two changes. They reach into it, which is why its version is capped.

    A load does not first set up the compiler, which would be a third of a short command's time. And a
    file that a power cut has left empty is compiled again, where numba would raise.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except (EOFError, UnpicklingError):
            self.flush()
            return None


def kernel(function: F) -> F:
    """Compile with numba: cached on disk, releasing the GIL.

    Numba does not notice a change to a jitted callee in another file, so a kernel calls only
    kernels of its own module.
    """
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    compiled._cache = _Cache(function)
    return cast(F, compiled)
