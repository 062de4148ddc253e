"""Opening a store, and closing what is still open when the process ends."""

import atexit
import multiprocessing.util
import os
import pathlib
import re
import weakref
from collections.abc import Callable
from typing import Unpack

from . import _native
from ._errors import Invalid
from ._native import Engine
from ._options import OpenOptions, Path

_open_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def open(location: Path, **options: Unpack[OpenOptions]) -> Engine:
    """Opens a directory, which is created if need be, or the URL of any store.

    Any number of processes may open one directory. The first runs the engine, the others attach to it, and one of
    those takes over when it ends. `OpenOptions` lists the options.
    """
    return open_with(location, options)


def open_with(location: Path, options: OpenOptions) -> Engine:
    if isinstance(location, str) and re.match(r"[^/]*:", location):
        engine = _native.open_url(location, options)
    elif os.fspath(location):
        engine = _native.open_directory(pathlib.Path(location).absolute(), options)
    else:
        raise Invalid("the directory's path is empty")
    _open_engines.add(engine)
    return engine


def _close_all() -> None:
    """An owner that ends without a close looks killed, and others' calls that were under way are left in doubt."""
    for engine in list(_open_engines):
        engine.close()


def _call_at_end_of_child(close: Callable[[], None]) -> None:
    """A child of `multiprocessing` runs these, and not those of `atexit`."""
    multiprocessing.util.Finalize(None, close, exitpriority=0)


atexit.register(_close_all)
_call_at_end_of_child(_close_all)
multiprocessing.util.register_after_fork(_close_all, _call_at_end_of_child)
