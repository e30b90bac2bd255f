"""Makes a result of each image that Pillow saves under a name, as E2B's programs expect."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from IPython.display import display

MODULE = "PIL.Image"


class _Watch:
    """Waits for a cell to import Pillow."""

    def __init__(self, wanted: Callable[[], bool]) -> None:
        self._wanted = wanted
        # Displays are acknowledged on one pipe, for which workers would compete.
        self._own = os.getpid(), threading.get_ident()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == MODULE else None
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_wrap(module: Any) -> None:
                run(module)
                self.wrap(module.Image)

            spec.loader.exec_module = run_and_wrap  # type: ignore[method-assign]
        return spec

    def wrap(self, kind: Any) -> None:
        save = kind.save

        @functools.wraps(save)
        def save_and_show(image: Any, fp: Any, *args: Any, **options: Any) -> None:
            save(image, fp, *args, **options)
            if isinstance(fp, str) and self._wanted() and self._own == (os.getpid(), threading.get_ident()):
                # Not every image can be a PNG, and it has been saved all the same.
                with contextlib.suppress(Exception):
                    display({"text/plain": repr(image), "image/png": image._repr_png_()}, raw=True)

        kind.save = save_and_show


def show_when(wanted: Callable[[], bool]) -> None:
    if not any(isinstance(finder, _Watch) for finder in sys.meta_path):
        watch = _Watch(wanted)
        sys.meta_path.insert(0, watch)
        if module := sys.modules.get(MODULE):
            watch.wrap(module.Image)
