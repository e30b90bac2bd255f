"""IPython, for a reader that is a program."""

import os
import select
import sys
import traceback
from typing import Any

from ipykernel.zmqshell import ZMQDisplayPublisher, ZMQInteractiveShell
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from traitlets import Type

from .app import ACKS, LARGEST
from .python_values import fit, own_forms


class Formatter(DisplayFormatter):
    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[dict[str, Any], Any]:
        bundle, metadata = super().format(obj, include, exclude)
        return fit(bundle and {**own_forms(obj, self.parent.more_forms), **bundle}, LARGEST), metadata


class Publisher(ZMQDisplayPublisher):
    def publish(self, data: dict[str, Any], *args: Any, **options: Any) -> None:
        # An interrupt may have left the last one's behind.
        self._take_acks(0)
        super().publish(fit(data, LARGEST), *args, **options)
        self._take_acks(5)

    def _take_acks(self, seconds: float) -> None:
        if select.select([ACKS], [], [], seconds)[0]:
            os.read(ACKS, 64)


class Shell(ZMQInteractiveShell):
    display_pub_class = Type(Publisher)
    # Not on a terminal, which would mix the two streams.
    system = InteractiveShell.system_raw
    # The running cell has asked for them.
    more_forms = False

    def __init__(self, **options: Any) -> None:
        # The exceptions that IPython has reported during this cell.
        self.reported: list[dict[str, Any]] = []
        super().__init__(**options)
        self.compile.get_code_name = lambda raw, transformed, number: f"<cell {number}>"
        self.user_ns.update(exit=sys.exit, quit=sys.exit)

    def init_environment(self) -> None:
        """Leaves TERM and PAGER as a command has them."""

    def init_virtualenv(self) -> None:
        """Leaves sys.path as `python` has it."""

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def showsyntaxerror(self, *args: Any, **options: Any) -> None:
        self.showtraceback()

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **options: Any) -> None:
        kind, error, frames = self._get_exc_info(exc_tuple)
        report = traceback.TracebackException(kind, error, frames)
        # What is below the cell is IPython's own.
        while report.stack and not report.stack[0].filename.startswith("<cell"):
            del report.stack[0]
        try:
            message = str(error)
        except Exception:
            message = ""
        text = "".join(report.format()).rstrip()
        self.reported.append({"ename": kind.__name__, "evalue": message[:LARGEST], "traceback": [text[-LARGEST:]]})
