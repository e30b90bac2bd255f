"""The Python kernel."""

import asyncio
import contextlib
import importlib
import io
import os
import random
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

from ipykernel.ipkernel import IPythonKernel
from traitlets import Type

from . import saved_images
from .app import launch
from .python_shell import Shell


class InlineFigures:
    """Chooses matplotlib's backend as pyplot is imported, unless something has. It finds no module."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "matplotlib.pyplot":
            settings = sys.modules["matplotlib"].rcParams
            if not isinstance(dict.get(settings, "backend"), str):
                settings["backend"] = "module://matplotlib_inline.backend_inline"


def _assign(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        time.tzset()


class PythonKernel(IPythonKernel):
    shell_class = Type(Shell)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._host = ""
        self._overridden: dict[str, str | None] = {}
        sys.meta_path.insert(0, InlineFigures())
        # So that a pooled kernel's first cell is as quick as its second.
        self.shell.run_cell("None", silent=True)
        self.shell.display_formatter.format(0)

    # No interrupt can reach what these two hooks add.
    def pre_handler_hook(self) -> None:
        metadata = self.get_parent("shell")["metadata"]
        if "override" in metadata:
            _assign({name: new for name, (old, new) in metadata["changes"].items() if os.environ.get(name) == old})
            self._overridden = {name: os.environ.get(name) for name in metadata["override"]}
            _assign(metadata["override"])
            self.shell.more_forms = metadata["more_forms"]
            if self.shell.more_forms:
                saved_images.show_when(lambda: self.shell.more_forms)
            self._reseed()
            importlib.invalidate_caches()
        super().pre_handler_hook()

    def post_handler_hook(self) -> None:
        super().post_handler_hook()
        _assign(self._overridden)
        self._overridden = {}
        # The kernel flushes both before it says that it is idle.
        for fd, name in enumerate(("stdout", "stderr"), 1):
            if getattr(sys, name) is None or getattr(getattr(sys, name), "closed", False):
                setattr(sys, name, io.TextIOWrapper(io.FileIO(fd, "w", closefd=False), write_through=True))

    def _reseed(self) -> None:
        """Keeps the copies of one memory from drawing the same numbers. Each has a hostname of its own."""
        if self._host != (host := os.uname().nodename):
            self._host = host
            random.seed()
            if numpy_random := sys.modules.get("numpy.random"):
                numpy_random.seed()

    async def do_execute(self, *args: Any, **options: Any) -> Any:
        reported = self.shell.reported = []
        reply = await super().do_execute(*args, **options)
        if reply["status"] == "error":
            error = reported.pop() if reported else {name: reply[name] for name in ("ename", "evalue", "traceback")}
            self.send_response(self.iopub_socket, "error", error)
        for other in reported:  # As of a repr that fails.
            print(*other["traceback"], file=sys.stderr)
        return reply

    def raw_input(self, *args: object, **options: object) -> NoReturn:
        raise EOFError("a cell has no input: put the value in the code, in a variable or in a file")

    getpass = raw_input

    @contextlib.contextmanager
    def _cancel_on_sigint(self, future: asyncio.Future[Any]) -> Iterator[None]:
        """Interrupts a cell that has an await in it. ipykernel's own way reaches none that computes or waits long."""

        def interrupt(_: int, frame: Any) -> None:
            in_cell = any(f.f_code.co_filename.startswith("<cell") for f, _ in traceback.walk_stack(frame))
            # Anywhere else, the exception would end the event loop.
            if in_cell and asyncio.current_task() is future:
                raise KeyboardInterrupt
            future.get_loop().call_soon_threadsafe(future.cancel)

        before = signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)


if __name__ == "__main__":
    launch(PythonKernel)
