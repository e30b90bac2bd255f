package ssh

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/limits"
	hutch "hutch.dev/hutch/sdk/go"
)

// The ports of servers. Echo is bound to 127.0.0.1, digest to ::1, and nothing to closed.
const echo, digest, greeter, closed = 7001, 7002, 7003, 7009

// Digest answers only once its input has ended, and greeter ends its own output first.
const servers = `
import hashlib, socket, threading
def echo(c):
    while data := c.recv(65536): c.sendall(data)
def digest(c):
    c.sendall(hashlib.file_digest(c.makefile("rb"), "sha256").hexdigest().encode())
def greeter(c):
    c.sendall(b"hello"); c.shutdown(socket.SHUT_WR)
    heard = c.makefile("rb").read()
    with open("heard", "wb") as f: f.write(heard)
def handle(c, answer):
    with c:
        try: answer(c)
        except OSError: pass
def serve(listener, answer):
    while True: threading.Thread(target=handle, args=(listener.accept()[0], answer)).start()
for family, host, port, answer in (socket.AF_INET, "127.0.0.1", 7001, echo), (socket.AF_INET6, "::1", 7002, digest), (socket.AF_INET, "0.0.0.0", 7003, greeter):
    threading.Thread(target=serve, args=(socket.create_server((host, port), family=family), answer)).start()
open("listening", "w").close()
`

func (d *desk) serve() {
	Must(d.sb.Start(d.t.Context(), hutch.Argv("python3", "-c", servers)))
	Sh(d.t, d.sb, "until rm listening 2>/dev/null; do sleep .02; done")
}

// forward returns the command, and the address of each mapping.
func (d *desk) forward(mappings ...string) (r *running, addresses []string) {
	r = d.start("hutch", append([]string{"forward", d.sb.ID}, mappings...)...)
	Eventually(d.t, "it listens", func() bool { return strings.Count(r.stdout.String(), "\n") == len(mappings) })
	for line := range strings.Lines(r.stdout.String()) {
		addresses = append(addresses, strings.Fields(line)[0])
	}
	return r, addresses
}

type halves interface {
	io.ReadWriteCloser
	CloseWrite() error
}

func dial(t *testing.T, address string) (conn *net.TCPConn) {
	Eventually(t, address+" listens", func() bool {
		c, _ := net.Dial("tcp", address)
		conn, _ = c.(*net.TCPConn)
		return conn != nil
	})
	t.Cleanup(func() { conn.Close() })
	return conn
}

// exchange says all of text, and returns the whole answer.
func exchange(conn halves, text string) (string, error) {
	defer conn.Close()
	go func() {
		_, _ = io.WriteString(conn, text)
		_ = conn.CloseWrite()
	}()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func checkEchoes(t *testing.T, conn io.ReadWriter) {
	t.Helper()
	OK(t, Err(io.WriteString(conn, "ping")))
	answer := make([]byte, 4)
	OK(t, Err(io.ReadFull(conn, answer)))
	Equal(t, "the echo", string(answer), "ping")
}

// checkServers takes the local addresses of all three.
func (d *desk) checkServers(addresses []string) {
	t, text := d.t, noise(5<<20)
	Equal(t, "an echo from 127.0.0.1 is whole", Must(exchange(dial(t, addresses[0]), text)) == text, true)
	Equal(t, "the answer from ::1 to a half-close", Must(exchange(dial(t, addresses[1]), text)), fmt.Sprintf("%x", sha256.Sum256([]byte(text))))
	conn := dial(t, addresses[2])
	Equal(t, "the greeting", string(Must(io.ReadAll(conn))), "hello")
	Must(io.WriteString(conn, "after your end"))
	OK(t, conn.CloseWrite())
	Equal(t, "what followed the server's half-close", Sh(t, d.sb, "until test -s heard; do sleep .02; done; cat heard"), "after your end")
}

func checkReset(t *testing.T, address string) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err == nil {
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
	}
	Equal(t, "the connection is reset", errors.Is(err, syscall.ECONNRESET), true)
}

func TestForwardCarriesSeveralPorts(t *testing.T) {
	d := newDesk(t)
	d.serve()
	chosen := FreeAddress()
	r, addresses := d.forward(strings.TrimPrefix(chosen, "127.0.0.1:")+":7001", "0:7002", " 0 : 7003", "0:7009")
	Equal(t, "the chosen address", addresses[0], chosen)
	checkReset(t, addresses[3])
	r.stderr.await(t, "nothing in the sandbox takes connections on port 7009 (port_closed)")
	d.checkServers(addresses)
	d.recorded("port.forward", "intent", "7002")
	d.recorded("port.forward", "ok", "bytes_in", strconv.Itoa(5<<20))
	d.recorded("port.forward", "port_closed")

	// A listener on every address would have these too.
	Must(net.Listen("tcp", strings.Replace(chosen, "127.0.0.1", "127.0.0.2", 1))).Close()
	open := dial(t, chosen)
	checkEchoes(t, open)
	OK(t, r.Process.Signal(os.Interrupt))
	Equal(t, "the exit code after Ctrl-C", r.wait().Code, 0)
	Equal(t, "an open connection is reset", errors.Is(Err(open.Read(make([]byte, 1))), syscall.ECONNRESET), true)
}

func TestForwardSaysWhatIsWrong(t *testing.T) {
	OnOneRuntime(t)
	d := newDesk(t)
	for _, mapping := range []string{"", "a:b", "80:", ":80", "80:0", "0", "65536:80", "80:65536", "1.5:2", "0.0.0.0:80:80"} {
		d.fails(d.run("", "hutch", "forward", d.sb.ID, mapping), fmt.Sprintf("%q is not LOCAL:REMOTE", mapping))
	}
	d.fails(d.run("", "hutch", "forward", d.sb.ID), "name a sandbox and a port")
	d.fails(d.run("", "hutch", "forward", "absent", "0:80"), "sandbox_not_found")
	taken := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	port := strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)
	d.fails(d.run("", "hutch", "forward", d.sb.ID, port), "port "+port+" of this machine is in use")
	for port, code := range map[int]string{0: "invalid_argument", -1: "invalid_argument", 65536: "limit_exceeded"} {
		Contains(t, Refused(t, Err(d.sb.Dial(t.Context(), port)), code).Message, "port")
	}
	OK(t, d.sb.Terminate(t.Context()))
	d.fails(d.run("", "hutch", "forward", d.sb.ID, "0:80"), "has ended")
	Refused(t, Err(d.sb.Dial(t.Context(), echo)), "sandbox_not_running")
}

func TestAConnectionWakesOnlyASandboxWithAutoResume(t *testing.T) {
	d, ctx := newDesk(t, hutch.Options{AutoResume: new(false)}), t.Context()
	d.serve()
	open := Must(d.sb.Dial(ctx, echo))
	defer open.Close()
	checkEchoes(t, open)
	waking := Create(t, d.agent, hutch.Options{})
	for _, sb := range []*hutch.Sandbox{d.sb, waking} {
		Must(sb.Pause(ctx, hutch.PauseOptions{}))
	}
	Refused(t, Err(open.Read(make([]byte, 1))), "sandbox_paused")
	Contains(t, Refused(t, Err(d.sb.Dial(ctx, echo)), "sandbox_paused").Cause, "no auto-resume")
	d.fails(d.run("", "hutch", "forward", d.sb.ID, "0:7001"), "is paused", "hutch sandbox resume "+d.sb.ID)
	Equal(t, "without auto-resume", Must(d.sb.Info(ctx)).State, "paused")

	Refused(t, Err(waking.Dial(ctx, closed)), "port_closed")
	Equal(t, "with auto-resume", Must(waking.Info(ctx)).State, "running")
}

func TestAConnectionOutlastsASnapshotButNotADeadline(t *testing.T) {
	d := newDesk(t)
	d.serve()
	conn := Must(d.sb.Dial(t.Context(), echo))
	defer conn.Close()
	checkEchoes(t, conn)
	Must(d.sb.Snapshot(t.Context(), "meanwhile", hutch.SnapshotOptions{}))
	checkEchoes(t, conn)

	OK(t, conn.SetReadDeadline(time.Now().Add(-time.Second)))
	Equal(t, "a read after its deadline", Err(conn.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
	OK(t, conn.SetReadDeadline(time.Time{}))
	checkEchoes(t, conn)
	OK(t, conn.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
	Equal(t, "a read that reaches its deadline", Err(conn.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
}

func TestRevokingAndTerminatingCloseOpenConnections(t *testing.T) {
	d := newDesk(t)
	d.serve()
	id, key := d.newKey()
	// Each has forwards, a command, and an SSH connection on which nothing is open.
	open := func(d *desk) (check func(reason string)) {
		forward, addresses := d.forward("0:7001")
		conn, local := dial(t, addresses[0]), FreeAddress()
		checkEchoes(t, conn)
		command, idle := d.start("hutch", "ssh", d.sb.ID, "--", "echo up; cat"), d.start("ssh", "-N", "-L", local+":localhost:7001", d.host)
		Equal(t, "the echo", Must(exchange(dial(t, local), "x")), "x")
		command.stdout.await(t, "up")
		piped := d.start("ssh", "-W", "localhost:7001", d.host)
		Must(io.WriteString(piped.stdin, "up"))
		piped.stdout.await(t, "up")
		return func(reason string) {
			Equal(t, "the connection is reset", errors.Is(Err(conn.Read(make([]byte, 1))), syscall.ECONNRESET), true)
			for _, r := range []*running{forward, command, idle, piped} {
				d.fails(r.wait(), reason)
			}
		}
	}
	revoked, terminated := open(d.with(key)), open(d)
	other := Must(d.sb.Dial(t.Context(), echo))
	defer other.Close()
	// One that never reads soon has both directions stuck.
	stuck := Must(Client(t, dev.URL, key).Sandbox(d.sb.ID).Dial(t.Context(), echo))
	defer stuck.Close()
	cut := make(chan error, 1)
	go func() { cut <- Err(io.Copy(stuck, rand.Reader)) }()
	OK(t, d.owner.RevokeCredential(t.Context(), hutch.Key, id))
	Contains(t, (<-cut).Error(), "cut")
	revoked("unauthenticated")
	checkEchoes(t, other)
	OK(t, d.sb.Terminate(t.Context()))
	terminated("sandbox_not_running")
	Refused(t, Err(other.Read(make([]byte, 1))), "sandbox_not_running")
}

// On the kernel runtime, the node's own listener for egress is on the sandbox's loopback.
func TestTheNodesOwnPortIsClosed(t *testing.T) {
	OnOneRuntime(t)
	d := newDesk(t)
	port := Must(strconv.ParseUint(Sh(t, d.sb, `awk '$4 == "0A" && sub(/^0100007F:/, "", $2) { print $2 }' /proc/net/tcp`), 16, 16))
	Sh(t, d.sb, fmt.Sprint(": </dev/tcp/127.0.0.1/", port))
	Refused(t, Err(d.sb.Dial(t.Context(), int(port))), "port_closed")
}

func TestForwardedConnectionsAreBounded(t *testing.T) {
	OnOneRuntime(t)
	d := newDesk(t)
	// It accepts nothing, and the kernel keeps them all.
	Sh(t, d.sb, `python3 -c 'import os, socket, time; s = socket.create_server(("127.0.0.1", 7001), backlog=1024); os.fork() or time.sleep(999)' >/dev/null 2>&1`)
	var last *hutch.Conn
	for range limits.Forwards {
		last = Must(d.sb.Dial(t.Context(), echo))
		defer last.Close()
	}
	Refused(t, Err(d.sb.Dial(t.Context(), echo)), "limit_exceeded")
	Refused(t, Err(Create(t, d.agent, hutch.Options{}).Dial(t.Context(), closed)), "port_closed")
	last.Close()
	Eventually(t, "there is room for one", func() bool {
		conn, err := d.sb.Dial(t.Context(), echo)
		return err == nil && conn.Close() == nil
	})
}
