"""Lets one test drive the sync classes and the async ones."""

import asyncio
import inspect
import os
import threading
import time
from collections.abc import AsyncIterator

import e2b
import e2b_code_interpreter
import pytest

NEWEST = os.environ.get("HUTCH_TEST_E2B") == "newest"
needs_newest = pytest.mark.skipif(not NEWEST, reason="the oldest client lacks this")


def eventually(check, seconds=60):
    """Returns check's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


class Sync:
    is_async = False
    Interpreter = e2b_code_interpreter.Sandbox

    def __getattr__(self, name):
        return getattr(e2b, name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


class Async(Sync):
    """Its loop runs in a thread, so that callbacks come while the test waits."""

    is_async = True

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.Interpreter = Blocking(self, e2b_code_interpreter.AsyncSandbox)

    def __getattr__(self, name):
        twin = getattr(e2b, "Async" + name, None)
        return Blocking(self, twin) if twin else getattr(e2b, name)

    def run(self, call, *args, **options):
        async def within():
            value = call(*args, **options)
            return await value if inspect.isawaitable(value) else value

        return asyncio.run_coroutine_threadsafe(within(), self.loop).result()

    def __exit__(self, *error):
        async def cancel_the_rest():
            rest = asyncio.all_tasks() - {asyncio.current_task()}
            for task in rest:
                task.cancel()
            await asyncio.gather(*rest, return_exceptions=True)

        self.run(cancel_the_rest)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()


def unwrapped(value):
    if isinstance(value, dict):
        return {name: unwrapped(item) for name, item in value.items()}
    return value.twin if isinstance(value, Blocking) else value


class Blocking:
    """An async object, used as its sync twin is."""

    def __init__(self, flavour, twin):
        self.flavour, self.twin = flavour, twin

    def adapt(self, value):
        if isinstance(value, list):
            return [self.adapt(item) for item in value]
        is_twin = "async" in type(value).__module__ or isinstance(value, AsyncIterator)
        return Blocking(self.flavour, value) if is_twin or callable(value) else value

    def __getattr__(self, name):
        return self.adapt(getattr(self.twin, name))

    def __call__(self, *args, **options):
        return self.adapt(self.flavour.run(self.twin, *map(unwrapped, args), **unwrapped(options)))

    def __enter__(self):
        return self.__aenter__()

    def __exit__(self, *error):
        self.__aexit__(*error)

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self.__anext__()
        except StopAsyncIteration:
            raise StopIteration from None
