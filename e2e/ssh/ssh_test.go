package ssh

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/limits"
	hutch "hutch.dev/hutch/sdk/go"
)

// eachClient gives test the way to write a command line for OpenSSH, and for hutch.
func eachClient(t *testing.T, test func(d *desk, program string, args func(login string, rest ...string) []string)) {
	Parallel(t)
	for program, first := range map[string][]string{"ssh": {"-q"}, "hutch": {"ssh"}} {
		t.Run(program, func(t *testing.T) {
			d := newDesk(t)
			test(d, program, func(login string, rest ...string) []string {
				return append(append(first[:len(first):len(first)], login+d.host), rest...)
			})
		})
	}
}

func TestCommands(t *testing.T) {
	eachClient(t, func(d *desk, program string, args func(string, ...string) []string) {
		t, text := d.t, noise(5<<20)
		run := func(stdin, login string, command ...string) result {
			return d.run(stdin, program, args(login, append([]string{"--"}, command...)...)...)
		}
		Equal(t, "sshd in the image", Sh(t, d.sb, "ls /usr/sbin/sshd /usr/lib/openssh/sftp-server 2>/dev/null | wc -l"), "0")
		Equal(t, "streams and code", run("", "", "echo", "out;", "echo err >&2; exit 7"), result{"out\n", "err\n", 7})
		Equal(t, "input comes back whole", run(text, "", "cat") == result{Stdout: text}, true)
		Equal(t, "input that isn't read", run(text, "", "true"), result{})
		Equal(t, "a script as input", run("whoami; tty; exit 3", ""), result{Sh(t, d.sb, "whoami") + "\nnot a tty\n", "", 3})
		Equal(t, "as root", run("", "root@", "id -u"), result{Stdout: "0\n"})
		Equal(t, "a signal", run("", "", "kill -TERM $$").Code, 128+15)
		unknown := run("", "nobody-at-all@", "true")
		d.fails(unknown, "user_not_found")
		Equal(t, "the code of Hutch's refusal", unknown.Code, 255)
		d.recorded("ssh.connect", "intent", `"root"`)
		d.recorded("ssh.connect", "ok")
		d.recorded("process.exec", "intent", "echo out; echo err")
		d.recorded("process.stdin", "ok")

		// A client that dies leaves no command behind, and its input doesn't pass for whole.
		r := d.start(program, args("", "--", "trap 'touch hung-up; exit' HUP; echo up; cat && touch whole")...)
		r.stdout.await(t, "up")
		OK(t, r.Process.Kill())
		Equal(t, "what is left", Sh(t, d.sb, "until test -e hung-up -o -e whole; do sleep .02; done; ls"), "hung-up")

		// As in a pipe to head.
		endless := d.command(program, args("", "--", "yes")...)
		out := Must(endless.StdoutPipe())
		r = d.launch(endless)
		Must(out.Read(make([]byte, 1)))
		out.Close()
		Equal(t, "what is said of a closed pipe", r.wait().Stderr, "")
		Sh(t, d.sb, "while pgrep -x yes; do sleep .02; done")

		Must(d.sb.Pause(t.Context(), hutch.PauseOptions{}))
		Equal(t, "in a paused sandbox", run("", "", "ls"), result{Stdout: "hung-up\n"})
		d.host = "absent.hutch"
		d.fails(run("", "", "true"), "sandbox_not_found")
	})
}

// onTerminal starts a command whose terminal the test holds.
func (d *desk) onTerminal(cmd *exec.Cmd) (r *running, resize func(cols, rows uint16)) {
	master := Must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	d.t.Cleanup(func() { master.Close() })
	fd := int(master.Fd())
	OK(d.t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	peer := Must(os.OpenFile(fmt.Sprint("/dev/pts/", Must(unix.IoctlGetUint32(fd, unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	defer peer.Close()
	resize = func(cols, rows uint16) {
		OK(d.t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: cols, Row: rows}))
	}
	resize(101, 31)
	cmd.Stdin, cmd.Stdout, cmd.SysProcAttr = peer, peer, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	r = d.launch(cmd)
	r.stdin = master
	go io.Copy(&r.stdout, master) //nolint:errcheck // It ends with the command.
	return r, resize
}

func TestAShellOnATerminal(t *testing.T) {
	eachClient(t, func(d *desk, program string, args func(string, ...string) []string) {
		t := d.t
		r, resize := d.onTerminal(d.command(program, args("")...))
		enter := func(keys, awaited string) {
			t.Helper()
			Must(io.WriteString(r.stdin, keys))
			r.stdout.await(t, awaited)
		}
		r.stdout.await(t, "$ ")
		enter("echo $TERM $(stty size)\r", "vt220 31 101")
		resize(120, 40)
		enter(`until [ "$(stty size)" != "31 101" ]; do sleep .02; done; echo now $(stty size)`+"\r", "now 40 120")
		enter(`python3 -c 'import signal as s; s.signal(s.SIGINT, lambda *_: exit(print("got", 2))); print("waits", 1); [s.pause() for _ in range(9)]'`+"\r", "waits 1")
		enter("\x03", "got 2")
		enter("exit 5\r", "")
		Equal(t, "the exit code", r.wait().Code, 5)
	})
}

func TestOpenSSHForwardsOnlyToTheSandbox(t *testing.T) {
	d := newDesk(t)
	d.serve()
	args, addresses := []string{"-N"}, []string{}
	for _, target := range []string{"localhost:7001", "[::1]:7002", "127.0.0.1:7003", "localhost:7009", "elsewhere.test:7001"} {
		addresses = append(addresses, FreeAddress())
		args = append(args, "-L", addresses[len(addresses)-1]+":"+target)
	}
	r := d.start("ssh", append(args, d.host)...)
	for address, reason := range map[string]string{addresses[3]: "port_closed", addresses[4]: "only to the sandbox's own ports"} {
		answer, _ := exchange(dial(t, address), "ping")
		Equal(t, "a refused forward's answer", answer, "")
		r.stderr.await(t, reason)
	}
	d.checkServers(addresses)
	d.recorded("port.forward", "intent", "7003")
	Equal(t, "-W", d.ok("ping", "ssh", "-W", "localhost:7001", d.host), "ping")
	d.fails(d.run("", "ssh", "-N", "-o", "ExitOnForwardFailure=yes", "-R", "7010:"+addresses[0], d.host), "remote port forwarding failed")
}

func TestOpenSSHsOptions(t *testing.T) {
	OnOneRuntime(t)
	d := newDesk(t)
	Equal(t, "variables", d.ok("", "ssh", "-o", "SetEnv=A=b LC_ALL=xx_XX", d.host, "echo $A-$LC_ALL"), "b-\n")
	Equal(t, "a forced terminal", d.ok("", "ssh", "-q", "-tt", d.host, "stty size"), "24 80\r\n")
	Equal(t, "hutch's", d.ok("", "hutch", "ssh", "-t", d.sb.ID, "--", "stty size"), "24 80\r\n")
	d.fails(d.run("", "ssh", "-s", d.host, "netconf"), "subsystem request failed")
	d.fails(d.run("", "hutch", "ssh"), "name one sandbox")

	odd := filepath.Join(d.dir, "it's 100% odd")
	OK(t, exec.Command("cp", d.command("hutch").Path, odd).Run())
	d.write("config", string(Must(exec.Command(odd, "ssh", "--config").Output())))
	d.ok("", "ssh", d.host, "true")

	// The stanza's key is checked: with another in its place, ssh stops.
	other := "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
	d.fails(d.run("", "ssh", "-o", "KnownHostsCommand=/bin/echo %H "+other, d.host, "true"), "Host key verification failed")
}

// client is for what OpenSSH's programs never ask.
func (d *desk) client() *ssh.Client {
	conn := Must(d.sb.DialSSH(d.t.Context(), "default"))
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(Must(d.sb.SSHHostKey(d.t.Context()))))
	OK(d.t, err)
	secured, channels, requests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{User: "default", HostKeyCallback: ssh.FixedHostKey(key)})
	OK(d.t, err)
	d.t.Cleanup(func() { secured.Close() })
	return ssh.NewClient(secured, channels, requests)
}

func TestSSHIsBounded(t *testing.T) {
	OnOneRuntime(t)
	d := newDesk(t)
	one, two := d.client(), d.client()
	var session *ssh.Session
	for range limits.SSHChannels {
		session = Must(one.NewSession())
	}
	Contains(t, fmt.Sprint(Err(two.NewSession())), "limit_exceeded")
	OK(t, session.Setenv("A", strings.Repeat("a", limits.SSHVariables-1)))
	Equal(t, "a further variable is refused", session.Setenv("B", "") != nil, true)
	OK(t, session.Start("sleep 999"))
	OK(t, session.Signal(ssh.SIGTERM))
	Contains(t, fmt.Sprint(session.Wait()), "143")
	Eventually(t, "there is room for a session", func() bool { return Err(two.NewSession()) == nil })

	var last *hutch.Conn
	for range limits.SSHConnections - 2 {
		last = Must(d.sb.DialSSH(t.Context(), ""))
		defer last.Close()
	}
	Refused(t, Err(d.sb.DialSSH(t.Context(), "")), "limit_exceeded")
	last.Close()
	Eventually(t, "there is room for a connection", func() bool {
		conn, err := d.sb.DialSSH(t.Context(), "")
		return err == nil && conn.Close() == nil
	})
}
