package lifecycle

import (
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// held has what real programs hold, and answers on its terminal whether all of it still works.
const held = `
import mmap, os, select, socket, sqlite3, sys, threading, time
server = socket.create_server(("127.0.0.1", 8000))
near = socket.create_connection(("127.0.0.1", 8000))
far, _ = server.accept()
local = socket.socket(socket.AF_UNIX); local.bind("bound.sock"); local.listen()
os.mkfifo("pipe"); pipe = os.open("pipe", os.O_RDWR)
file = open("mapped", "w+b"); file.truncate(4096); mapped = mmap.mmap(file.fileno(), 0)
db = sqlite3.connect("db"); db.execute("pragma journal_mode=wal"); db.execute("create table t (n)")
poll = select.epoll(); poll.register(far)
threading.Thread(target=time.sleep, args=(1e6,)).start()
for i, _ in enumerate(sys.stdin):
    near.send(b"tcp"); os.write(pipe, b"fifo"); mapped[i] = 65 + i; db.execute("insert into t values (1)"); db.commit()
    socket.socket(socket.AF_UNIX).connect("bound.sock"); poll.poll()
    print(far.recv(9), os.read(pipe, 9), open("mapped").read(i + 1), db.execute("select count(*) from t").fetchone(), file=open("said", "w"))
`

func TestWhatAProcessHoldsSurvives(t *testing.T) {
	Parallel(t)
	sb := create(t, hutch.Options{})
	Must(sb.Start(t.Context(), hutch.Command{ID: "held", Argv: []string{"python3", "-c", held}, PTY: &hutch.TerminalSize{Cols: 80, Rows: 24}}))
	ask := func(sb *hutch.Sandbox) string {
		Sh(t, sb, "rm -f said")
		OK(t, sb.Process("held").Write(t.Context(), []byte("\n")))
		return Sh(t, sb, "until [ -s said ]; do sleep .02; done; cat said")
	}
	Equal(t, "before", ask(sb), "b'tcp' b'fifo' A (1,)")
	Equal(t, "kept", pause(t, sb, hutch.PauseOptions{}).Pause.Kept, "memory")
	Equal(t, "after a pause", ask(sb), "b'tcp' b'fifo' AB (2,)")
	Equal(t, "a mapped write in its files", Sh(t, fork(t, sb, 1, hutch.ForkOptions{Memory: new(false)})[0], "head -c2 mapped"), "AB")
	if copied == "memory" {
		Equal(t, "in a fork", ask(fork(t, sb, 1, hutch.ForkOptions{})[0]), "b'tcp' b'fifo' ABC (3,)")
	}
	Equal(t, "in its parent", ask(sb), "b'tcp' b'fifo' ABC (3,)")

	Sh(t, sb, "rm pipe bound.sock")
	want := "memory 1"
	if testhost.Runtime() == "gvisor" { // Which can't save a deleted FIFO or socket.
		Refused(t, Err(sb.Pause(t.Context(), hutch.PauseOptions{Memory: new(true)})), "memory_unavailable")
		Equal(t, "as it was", Sh(t, sb, "pgrep -c python"), "1")
		want = "files 0"
	}
	Equal(t, "with deleted ones", pause(t, sb, hutch.PauseOptions{}).Pause.Kept+" "+Sh(t, sb, "pgrep -c python; true"), want)
}
