"""Does each job that a line of stdin names, through E2B's client, and answers with a line. See e2e/bench/e2b.go."""

import sys

from e2b import Sandbox

sb = None
for line in sys.stdin:
    job, *words = line.split()
    if job == "create":
        sb = Sandbox.create()
        sb.commands.run(" ".join(words))
    else:
        assert sb.kill()
    print(sb.sandbox_id, flush=True)
