"""Takes the clients' requests. It starts with the sandbox, or with the first request after it has died."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import site
import sys

from . import bell
from .caller import Caller, Refusal
from .cell import Cell
from .context import Context
from .contexts import Contexts, describe


class Supervisor:
    def __init__(self, home: str, warm: bool) -> None:
        self._contexts = Contexts(home)
        self._warm = self._contexts.get("python", "", os.getcwd()).kernel(dict(os.environ)) if warm else None
        self._contexts.save()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            parts = [await reader.readexactly(int.from_bytes(await reader.readexactly(4), "big")) for _ in range(3)]
            caller = Caller(parts[0], parts[1], parts[2], writer)
        except (EOFError, OSError, ValueError):
            writer.close()
            return
        listening, code = asyncio.create_task(caller.listen(reader)), 1
        try:
            code = await self._answer(caller)
        except Refusal as refusal:
            caller.send("refused", {"code": refusal.code, "message": refusal.message})
        finally:
            listening.cancel()
            caller.finish(code)

    async def _answer(self, caller: Caller) -> int:
        op, name, language = (caller.request.get(field, "") for field in ("op", "context", "language"))
        contexts = self._contexts
        if op in ("run", "run with more forms"):
            return await contexts.get(name, language, caller.cwd).run(Cell(caller, more_forms=op != "run"))
        try:
            if op == "ready":
                await bell.until(lambda: not self._warm or self._warm.ready or self._warm.ended)
            elif op == "create":
                context = contexts.create(name, language, caller.cwd)
                try:
                    await _start(context, caller)
                except Refusal:
                    if not context.has_state:
                        contexts.delete(context)
                    raise
            elif op == "restart":
                context = contexts.get(name, "", caller.cwd)
                context.restart()
                await _start(context, caller)
            elif op == "delete":
                context = contexts.get(name, "", caller.cwd)
                contexts.delete(context)
                caller.send("context", describe(context))
            else:
                raise Refusal("agent_unsupported", f"the sandbox's kernels are too old to {op}")
        finally:
            contexts.save()
        return 0


async def _start(context: Context, caller: Caller) -> None:
    kernel = context.kernel(caller.env)
    await bell.until(lambda: kernel.ready or kernel.ended)
    if not kernel.ready:
        raise Refusal("kernel_unavailable", kernel.ended)
    caller.send("context", describe(context))


async def main(home: str, warm: bool) -> None:
    os.makedirs(home, 0o700, exist_ok=True)
    try:
        fcntl.flock(os.open(f"{home}/lock", os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    shutil.rmtree(f"{home}/kernels", ignore_errors=True)
    # Python looks for pip's packages there only if it exists when the kernel starts.
    with contextlib.suppress(OSError):
        os.makedirs(site.getusersitepackages(), exist_ok=True)
    server = await asyncio.start_unix_server(Supervisor(f"{home}/kernels", warm).serve, f"{home}/socket", backlog=512)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], warm="warm" in sys.argv[2:]))
