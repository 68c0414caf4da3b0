"""A decoder's cache, which stays on the device while the caller only feeds it back."""

import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from webnn_server.app.library.context import MLContext
from webnn_server.app.library.tensor import MLTensor
from webnn_server.ops.tensor import Array

# The caches that runs have returned, by their ids, since an array cannot be hashed.
_returned: "WeakValueDictionary[int, Array | KeptArray]" = WeakValueDictionary()


def _downloaded(value: Any) -> Any:
    """Replace each `KeptArray` in a NumPy function's arguments by its array."""
    if type(value) in (list, tuple):
        return type(value)(map(_downloaded, value))
    if isinstance(value, dict):
        return {key: _downloaded(item) for key, item in value.items()}
    return value.download() if isinstance(value, KeptArray) else value


class KeptArray(NDArrayOperatorsMixin):
    """Stands for an array whose values are on the device, and downloads them on first use.

    From then on only the downloaded array counts, because the caller may change it. This cannot be
    a subclass of `ndarray`: compiled code would read that one's memory without asking.
    """

    def __init__(self, context: MLContext, tensor: MLTensor, dtype: np.dtype[Any]) -> None:
        self._context, self._lock = context, threading.Lock()
        self._held: MLTensor | Array = tensor
        # Its shape, dtype, ndim, size and nbytes need no download.
        self._outline: Array = np.broadcast_to(np.zeros((), dtype), tensor.shape)

    def download(self) -> Array:
        """Return the values as an array, and free the tensor on the device."""
        with self._lock:
            if isinstance(self._held, MLTensor):
                array = self._context.read_tensor(self._held).astype(self.dtype, copy=False)
                self._held = self._outline = array
            return self._held

    def feed_for(self, context: MLContext) -> MLTensor | Array:
        """Return the tensor if it is still in this context, and otherwise the array."""
        return self._held if context is self._context else self.download()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray  # for `isinstance`

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array_") or not hasattr(np.ndarray, name):  # `__array__` serves NumPy
            raise AttributeError(f"an array has no attribute {name!r}")
        is_outline = name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes")
        return getattr(self._outline if is_outline else self.download(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self.download(), name, value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.download(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        return self.__array_function__(getattr(ufunc, method), (), operands, options)

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: Any) -> Any:
        return function(*_downloaded(arguments), **_downloaded(options))

    def __len__(self) -> int:
        return len(self._outline)

    def __getitem__(self, index: Any) -> Any:
        return self.download()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.download()[index] = value

    def __iter__(self) -> Iterator[Any]:
        return iter(self.download())

    def __bool__(self) -> bool:
        return bool(self.download())

    def __repr__(self) -> str:
        return repr(self.download())

    def __reduce_ex__(self, _protocol: object) -> tuple[Callable[..., Array], tuple[Array]]:
        return np.array, (self.download(),)


def cache_names(inputs: Iterable[str], outputs: Iterable[str]) -> frozenset[str]:
    """Return the outputs that are a decoder's cache, by the names that exporters give them."""
    has_past = any(name.startswith("past") for name in inputs)
    return frozenset(name for name in outputs if has_past and name.startswith("present"))


def note_returned(caches: Iterable["Array | KeptArray"]) -> None:
    """Remember these caches for as long as the caller holds them."""
    _returned.update({id(cache): cache for cache in caches})


def may_keep(feeds: Iterable[object]) -> bool:
    """Return whether a run with these inputs may give its caches as `KeptArray`s.

    `torch.from_numpy` takes only a true array, and Optimum passes it every output. So where
    PyTorch is loaded, the caller must first have fed back a cache just as it was returned.
    """
    return "torch" not in sys.modules or any(id(feed) in _returned for feed in feeds)


def spill(context: MLContext, in_use: Collection[object]) -> bool:
    """Download a context's caches, but for those in use, and return whether there were any."""
    spared = set(map(id, in_use))
    idle = [
        cache
        for reference in _returned.valuerefs()
        if isinstance(cache := reference(), KeptArray) and id(cache) not in spared
        if cache._context is context and isinstance(cache._held, MLTensor)
    ]
    for cache in idle:
        cache.download()
    return bool(idle)
