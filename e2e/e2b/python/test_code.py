import base64
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import e2b_code_interpreter
import httpx
import pytest
from flavours import NEWEST, Async, Sync, eventually, needs_newest

SANDBOXES = os.environ["HUTCH_URL"] + "/e2b/sandbox"
once = pytest.mark.skipif(not NEWEST, reason="it doesn't depend on the client's version")


@pytest.fixture(scope="module")
def shared():
    """Kernels take a while to start, so most tests have the same sandbox."""
    with e2b_code_interpreter.Sandbox.create(timeout=900, envs={"OF_SANDBOX": "wide"}) as sandbox:
        yield sandbox


@pytest.fixture
def sb(e2b, shared):
    return e2b.Interpreter.connect(shared.sandbox_id)


def test_cells_keep_state_and_count(sb):
    first, second = sb.run_code("x = 6 * 7"), sb.run_code("import asyncio; await asyncio.sleep(0); x")
    assert (first.text, first.results, first.error) == (None, [], None)
    assert (second.text, second.execution_count) == ("42", first.execution_count + 1)
    assert sb.run_code("'a string'").text == "a string"
    assert sb.run_code("").error is None


def test_callbacks_get_whole_prints_results_and_errors(sb):
    out, err, results, errors = [], [], [], []
    began = time.time_ns()
    run = sb.run_code(
        "import sys; print('out', 1); print('err', file=sys.stderr); display(7); print('after'); 1 / 0",
        on_stdout=out.append,
        on_stderr=err.append,
        on_result=results.append,
        on_error=errors.append,
    )
    assert [(m.line, m.error) for m in out + err] == [("out 1\n", False), ("after\n", False), ("err\n", True)]
    assert began <= out[0].timestamp <= time.time_ns()
    assert (run.logs.stdout, run.logs.stderr) == (["out 1\n", "after\n"], ["err\n"])
    assert [(r.text, r.is_main_result) for r in results] == [("7", False)]
    assert errors == [run.error]
    assert (run.error.name, run.error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in run.error.traceback
    assert json.loads(run.to_json())["results"] == [{"text": "7"}]


def test_output_comes_while_the_cell_runs(shared):
    code = "import os, time\nprint('waiting', end='')\nwhile not os.path.exists('go'): time.sleep(0.02)"
    run = shared.run_code(code, on_stdout=lambda _: shared.commands.run("touch go"))
    assert (run.logs.stdout, run.error) == (["waiting"], None)


def test_long_text_arrives_whole(sb):
    text = "é😀\u2028\x85" * 30_000
    run = sb.run_code("text = 'é😀\\u2028\\x85' * 30_000; print(text); raise ValueError(text)")
    assert ("".join(run.logs.stdout), run.error.value) == (text + "\n", text)


def test_variables_are_the_sandboxes_and_one_cells(sb):
    code = "import os; os.environ['OF_SANDBOX'], os.getenv('OF_CELL')"
    assert sb.run_code(code, envs={"OF_SANDBOX": "narrow", "OF_CELL": "it's"}).text == "('narrow', \"it's\")"
    assert sb.run_code(code).text == "('wide', None)"
    assert sb.run_code("os.environ['E2B_SANDBOX_ID']").text == sb.sandbox_id


def test_cells_commands_and_files_share_a_home(sb):
    sb.commands.run("echo command > both")
    run = sb.run_code("!pwd; cat both; echo cell > both")
    assert run.logs.stdout == ["/home/user\ncommand\n"]
    assert sb.commands.run("cat both").stdout == "cell\n"
    sb.files.write("written/a.txt", "1")
    assert sb.run_code("n = open('written/a.txt').read(); open('written/a.txt', 'w').write(n + '2')").error is None
    assert sb.files.read("written/a.txt") == "12"
    sb.files.write("both", "file")
    assert sb.run_code("open('both').read()").text == "file"
    assert sb.run_code("%%bash\necho $OF_SANDBOX").logs.stdout == ["wide\n"]


@once
def test_other_languages(shared):
    assert shared.run_code("await Promise.resolve(process.env.A)", language="js", envs={"A": "b"}).text == "b"
    assert shared.run_code("echo $OF_SANDBOX", language="bash").logs.stdout == ["wide\n"]
    assert shared.run_code("!pip --version").logs.stdout[0].startswith("pip ")
    for language in ("r", "java"):
        with pytest.raises(e2b_code_interpreter.SandboxException, match=f'no kernel for \\\\"{language}'):
            shared.run_code("1", language=language)


def test_every_form_of_a_result(sb):
    code = """
class All:
    def __repr__(self): return "all"
    def _repr_html_(self): return "<b>h</b>"
    def _repr_markdown_(self): return "# m"
    def _repr_svg_(self): return "<svg/>"
    def _repr_png_(self): return b"\\x89PNG"
    def _repr_jpeg_(self): return b"\\xff\\xd8"
    def _repr_pdf_(self): return b"%PDF-1"
    def _repr_latex_(self): return "$l$"
    def _repr_json_(self): return {"j": [1.0]}
    def _repr_javascript_(self): return "f()"
    def _repr_mimebundle_(self, **_): return {"application/vnd.mine+json": {"a": 1}}
display({"text/latex": "$x$"}, raw=True)
All()"""
    shown, r = sb.run_code(code).results
    assert (shown.formats(), shown.is_main_result, r.is_main_result) == (["latex"], False, True)
    assert (r.text, r.html, r.markdown, r.svg, r.latex) == ("all", "<b>h</b>", "# m", "<svg/>", "$l$")
    assert [base64.b64decode(data) for data in (r.png, r.jpeg, r.pdf)] == [b"\x89PNG", b"\xff\xd8", b"%PDF-1"]
    assert (r.json, r.javascript, r.extra) == ({"j": [1.0]}, "f()", {"application/vnd.mine+json": {"a": 1}})
    assert sb.run_code("{'a': [1, None]}").results[0].json == {"a": [1, None]}


@once
def test_data_frames_and_images(shared):
    code = """
import pandas as pd
pd.DataFrame({"n": [1, 2], "x": [0.5, None], "day": pd.to_datetime(["2024-01-02", None]), 3: ["a", {4}]})"""
    [frame] = shared.run_code(code).results
    assert frame.data == {"n": [1, 2], "x": [0.5, None], "day": ["2024-01-02T00:00:00", None], "3": ["a", "{4}"]}
    assert frame.formats() == ["text", "html", "data"]
    assert shared.run_code("pd.DataFrame({'n': range(5000)})").results[0].data == {"n": list(range(5000))}

    code = "from PIL import Image; image = Image.new('RGB', (3, 2)); image.save('a.png'); image.show(); image"
    results = shared.run_code(code).results
    assert [(base64.b64decode(r.png)[:4], r.is_main_result) for r in results] == [
        (b"\x89PNG", main) for main in (False, False, True)
    ]
    code = "from multiprocessing.pool import ThreadPool; ThreadPool(2).map(image.save, ['b.png', 'c.png']);"
    in_workers = shared.run_code(code)
    assert (in_workers.results, in_workers.error, shared.files.exists("c.png")) == ([], None, True)


def test_contexts(e2b, sb):
    context = sb.create_code_context(cwd="/root")
    assert (context.language, context.cwd) == ("python", "/root")
    listed = sb.list_code_contexts()
    assert [(c.language, c.cwd) for c in listed[:2]] == [("python", "/home/user"), ("javascript", "/home/user")]
    assert listed[-1] == context

    assert sb.run_code("import os; own = os.getcwd(); open('mine', 'w').close(); own", context=context).text == "/root"
    assert sb.run_code("own").error.name == "NameError"
    if NEWEST and not e2b.is_async:
        sb.restart_code_context(context)
        after = sb.run_code("own", context=context)
        assert (after.error.name, after.execution_count) == ("NameError", 1)

    sb.remove_code_context(context.id)
    assert context not in sb.list_code_contexts()
    for call in (sb.remove_code_context, sb.restart_code_context, lambda c: sb.run_code("1", context=c)):
        with pytest.raises(e2b.NotFoundException, match=context.id):
            call(context)
    with pytest.raises(e2b.SandboxException, match="/nowhere"):
        sb.create_code_context(cwd="/nowhere")


def test_a_timeout_interrupts_the_cell_and_keeps_the_state(e2b, sb):
    sb.run_code("kept = 1")
    with pytest.raises(e2b.TimeoutException):
        sb.run_code("import time; time.sleep(3600)", timeout=1)
    assert sb.run_code("kept").text == "1"


@once
def test_a_silent_cell_is_kept_alive(shared):
    url, headers = SANDBOXES + "/execute", {"X-Access-Token": shared._envd_access_token}
    with httpx.stream("POST", url, json={"code": "sleep 3600", "language": "bash"}, headers=headers, timeout=60) as run:
        lines = run.iter_lines()
        assert [json.loads(next(lines)) for _ in range(2)] == [{"type": "keepalive"}] * 2


@pytest.mark.parametrize("kind", [Sync, Async])
def test_a_sandbox_that_ends_is_a_timeout(kind):
    with kind() as e2b:
        sb = e2b.Interpreter.create()
        with ThreadPoolExecutor(1) as thread:
            out = []
            run = thread.submit(sb.run_code, "print(1); import time; time.sleep(3600)", on_stdout=out.append)
            eventually(lambda: out)
            sb.kill()
            with pytest.raises(e2b.TimeoutException, match="killed"):
                run.result()
        for call in (lambda: sb.run_code("1"), sb.list_code_contexts, sb.create_code_context):
            with pytest.raises(e2b.TimeoutException, match="not found"):
                call()


@once
def test_a_kernel_that_dies_is_an_error(shared):
    error = shared.run_code("kill -9 $$", language="bash").error
    assert (error.name, "was killed" in error.value) == ("UnexpectedEndOfExecution", True)


@once
def test_a_template_without_kernels_says_so():
    with (
        e2b_code_interpreter.Sandbox.create("base") as sb,
        pytest.raises(e2b_code_interpreter.SandboxException, match="no kernels"),
    ):
        sb.run_code("1")


@once
def test_a_traffic_token_runs_nothing(shared):
    def status(path, body, header, token, **more):
        url = SANDBOXES + path
        headers = {header: token, **more}
        return httpx.request("GET" if body is None else "POST", url, json=body, headers=headers, timeout=60).status_code

    access, traffic = shared._envd_access_token, shared.traffic_access_token
    for path, body in (("/execute", {"code": "1"}), ("/process.Process/List", {})):
        assert status(path, body, "X-Access-Token", access) == 200
        assert status(path, body, "X-Access-Token", traffic) == 401
        assert status(path, body, "E2B-Traffic-Access-Token", traffic) == 401
    assert status("/contexts", None, "E2B-Traffic-Access-Token", traffic) == 200
    assert status("/contexts", None, "E2B-Traffic-Access-Token", traffic, **{"E2b-Sandbox-Id": "another"}) == 401
    assert status("/contexts", None, "E2B-Traffic-Access-Token", "") == 401
    assert status("/execute", {"code": "1", "stdin": "x"}, "X-Access-Token", access) == 400


@needs_newest
def test_a_bound_client_runs_code(project):
    with e2b_code_interpreter.E2B(**project.key).Sandbox.create() as sb:
        assert sb.run_code("import os; os.access('/root', os.X_OK)").text == "False"  # No context has asked for it.
        project.policy("{name: no-code, action: code.run, tier: blocked}")
        for call in (lambda: sb.run_code("1 + 1"), sb.create_code_context):
            with pytest.raises(e2b_code_interpreter.SandboxException, match="no-code"):
                call()
