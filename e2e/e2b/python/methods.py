"""Notes which of the clients' public methods the tests use, for ../unused.py to compare with all that there are."""

import atexit
import inspect
import os
import re
import sys
from pathlib import Path

import e2b
import e2b_code_interpreter

SURFACE = re.compile(
    r"(Async)?(Sandbox|Commands|Pty|Filesystem|Git|Volume|Secret|Template\w*|\w*Handle|\w*Paginator\w*|Sandbox(Api|Base))$"
)
GENERATED = re.compile(r"\.(client|envd)\.")
lines = set()


class Noted:
    """Adds no frame, as the Template class finds its files by its caller's."""

    def __init__(self, name, method):
        self.name, self.method = name, method
        lines.add(f"has {name}\n")

    def __get__(self, instance, owner=None):
        lines.add(f"use {self.name}\n")
        return self.method.__get__(instance, owner)


def watch():
    modules = [m for m in list(sys.modules.values()) if m.__name__.startswith((e2b.__name__, "e2b_code"))]
    classes = {c for m in modules for c in vars(m).values() if inspect.isclass(c) and SURFACE.match(c.__name__)}
    for cls in classes:
        if cls.__module__.startswith((e2b.__name__, e2b_code_interpreter.__name__)) and not GENERATED.search(
            cls.__module__
        ):
            for name, method in list(vars(cls).items()):
                if not name.startswith("_") and hasattr(method, "__get__") and not isinstance(method, property):
                    setattr(cls, name, Noted(f"{cls.__module__}.{cls.__name__}.{name}", method))
    atexit.register(lambda: Path(os.environ["HUTCH_TEST_METHODS"], str(os.getpid())).write_text("".join(lines)))
