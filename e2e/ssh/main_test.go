// Package ssh tests forwarded ports and SSH, with the CLI, the Go SDK and OpenSSH's own clients.
package ssh

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/inproc"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

var dev *inproc.Dev

func TestMain(m *testing.M) {
	world.Enter(testhost.Prepare)
	testhost.Main(m, func() (_ func() error, err error) {
		if dev, err = inproc.Start(); err != nil {
			return nil, err
		}
		return dev.Stop, nil
	})
}

// desk is someone's machine, with a directory to work in, an org of their own and a sandbox.
type desk struct {
	t            *testing.T
	dir          string
	key          string
	agent, owner *hutch.Client
	sb           *hutch.Sandbox
	// host is the sandbox's name for OpenSSH.
	host string
}

func newDesk(t *testing.T, options ...hutch.Options) *desk {
	Parallel(t)
	d := &desk{t: t, dir: t.TempDir()}
	key, token, _ := SignUp(t, dev.URL, strings.ToLower(rand.Text())+"@example.com", "")
	d.key, d.agent, d.owner = key, Client(t, dev.URL, key), Client(t, dev.URL, token)
	d.sb = Create(t, d.agent, append(options, hutch.Options{})[0])
	d.host = d.sb.ID + ".hutch"
	d.write("config", d.ok("", "hutch", "ssh", "--config"))
	return d
}

// with returns the same desk with another credential.
func (d *desk) with(key string) *desk {
	other := *d
	other.key = key
	return &other
}

func (d *desk) newKey(scopes ...string) (id, secret string) {
	key, secret, err := d.owner.CreateCredential(d.t.Context(), hutch.Key, hutch.CredentialOptions{Name: "other", Scopes: scopes})
	OK(d.t, err)
	return key.Id, secret
}

func (d *desk) apply(rules ...string) {
	d.t.Helper()
	OK(d.t, Err(d.owner.ApplyPolicy(d.t.Context(), hutch.Level{}, "version: 1\nrules:\n- {"+strings.Join(rules, "}\n- {")+"}\n")))
}

func (d *desk) write(name, content string) {
	OK(d.t, os.MkdirAll(filepath.Dir(filepath.Join(d.dir, name)), 0o755))
	OK(d.t, os.WriteFile(filepath.Join(d.dir, name), []byte(content), 0o644))
}

// read returns a local file, or the reason why it can't.
func (d *desk) read(name string) string {
	data, err := os.ReadFile(filepath.Join(d.dir, name))
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// command is hutch, or one of OpenSSH's clients with nothing but the stanza that hutch prints.
func (d *desk) command(program string, args ...string) *exec.Cmd {
	if program == "hutch" {
		program = filepath.Join(testhost.Bin(), program)
	} else if _, err := exec.LookPath(program); err != nil {
		d.t.Skip("NOT TESTED: OpenSSH's clients are not on PATH. `./task test` installs them.")
	} else {
		args = append([]string{"-F", filepath.Join(d.dir, "config")}, args...)
	}
	ctx, cancel := context.WithTimeout(d.t.Context(), testhost.Slow(3*time.Minute))
	d.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = d.dir, []string{"PATH=" + os.Getenv("PATH"), "TERM=vt220", "HUTCH_URL=" + dev.URL, "HUTCH_API_KEY=" + d.key}
	return cmd
}

type result struct {
	Stdout, Stderr string
	Code           int
}

func (d *desk) run(stdin, program string, args ...string) result {
	cmd := d.command(program, args...)
	cmd.Stdin = strings.NewReader(stdin)
	return d.launch(cmd).wait()
}

// ok returns the output of a command that must succeed, and say nothing else.
func (d *desk) ok(stdin, program string, args ...string) string {
	d.t.Helper()
	r := d.run(stdin, program, args...)
	if r.Code != 0 || r.Stderr != "" {
		d.t.Fatalf("%s %q exited with %d: %s", program, args, r.Code, r.Stderr)
	}
	return r.Stdout
}

// fails checks that a command has failed, and why.
func (d *desk) fails(r result, reasons ...string) {
	d.t.Helper()
	if r.Code == 0 {
		d.t.Errorf("it succeeded, but should say %q", reasons)
	}
	Contains(d.t, r.Stderr, reasons...)
}

// output can be read while it is written.
type output struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.String()
}

func (o *output) await(t *testing.T, text string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("so far: %q", o)
		}
	}()
	Eventually(t, fmt.Sprintf("%q is printed", text), func() bool { return strings.Contains(o.String(), text) })
}

type running struct {
	*exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr output
	wait           func() result
}

// start leaves the command's input open.
func (d *desk) start(program string, args ...string) *running {
	cmd := d.command(program, args...)
	stdin := Must(cmd.StdinPipe())
	r := d.launch(cmd)
	r.stdin = stdin
	return r
}

func (d *desk) launch(cmd *exec.Cmd) *running {
	r := &running{Cmd: cmd}
	if cmd.Stdout == nil {
		cmd.Stdout = &r.stdout
	}
	cmd.Stderr = &r.stderr
	OK(d.t, cmd.Start())
	r.wait = sync.OnceValue(func() result {
		_ = cmd.Wait()
		return result{r.stdout.String(), r.stderr.String(), cmd.ProcessState.ExitCode()}
	})
	d.t.Cleanup(func() { r.wait() })
	return r
}

// recorded waits for a record of the sandbox's whose details have all the parts.
func (d *desk) recorded(action, outcome string, parts ...string) {
	d.t.Helper()
	conn := Must(dev.Database(d.t.Context()))
	defer conn.Close(context.Background())
	Eventually(d.t, fmt.Sprint("there is a record of ", action, " ", outcome, parts), func() (found bool) {
		OK(d.t, conn.QueryRow(d.t.Context(), `SELECT EXISTS (SELECT FROM `+Records+` WHERE sandbox_id = $1 AND action = $2 AND outcome = $3
			AND (SELECT count(*) FROM unnest($4::text[]) part WHERE strpos(details::text, part) = 0) = 0)`, d.sb.ID, action, outcome, parts).Scan(&found))
		return found
	})
}

// noise is data that has no pattern.
func noise(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}
