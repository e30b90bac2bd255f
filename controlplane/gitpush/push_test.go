package gitpush

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/secret"
)

const good = "https://git.example/a/b.git"

func TestOnlyPlainHTTPRemotesAreTaken(t *testing.T) {
	for _, remote := range []string{good, "http://git.example:8080/a/", "HTTPS://[2001:db8::1]/a@b"} {
		if _, err := Check(remote, "", ""); err != nil {
			t.Errorf("%s: %v", remote, err)
		}
	}
	for _, remote := range []string{
		"", "--upload-pack=hunter2", "ext::sh -c hunter2", "file:///a", "/a", "ssh://git.example/a", "git://git.example/a", "git@git.example:a",
		"https:a", "https:///a", "https://-a/b", " " + good, good + " a", good + "\n", good + "?", good + "?t=hunter2", good + "#", good + strings.Repeat("a", maxRemote),
		"https://me:hunter2@git.example/a", "https://hunter2@git.example/a", "https://me:hunter2/@git.example/a", "https://@git.example/a",
	} {
		if _, err := Check(remote, "", ""); !fault.Is(err, fault.InvalidArgument) || strings.Contains(fmt.Sprintf("%v %#v", err, err), "hunter2") {
			t.Errorf("%.50q: %v", remote, err)
		}
	}
}

func TestBranchesAreJudgedAsGitDoes(t *testing.T) {
	for _, name := range []string{
		"a", "hutch/a-b", "a.b", "a@b", "é", "a/-b", "a.lock.b", "a./b", "a/HEAD",
		"-a", "--force", "HEAD", "a..b", ".a", "a/.b", "a.lock", "a.lock/b", "a.", "/a", "a/", "a//b", "a b", "a\n", "a\x7f", "a~", "a^", "a:b", "a?", "a*", "a[", `a\b`, "a@{b",
	} {
		git := exec.CommandContext(t.Context(), "git", "check-ref-format", "--branch", name)
		git.Dir = t.TempDir()
		want := git.Run() == nil
		_, asBranch := Check(good, name, "")
		if _, asBase := Check(good, "", name); (asBranch == nil) != want || (asBase == nil) != want {
			t.Errorf("%q: git's answer is %v; %v; %v", name, want, asBranch, asBase)
		}
	}
	if _, err := Check(good, "a", "a"); !fault.Is(err, fault.InvalidArgument) {
		t.Errorf("its own base: %v", err)
	} else if _, err := Check(good, "a", "b"); err != nil {
		t.Error(err)
	}
}

const token = "tok+en/0123456789"

func TestNoFormOrPartOfALoginIsQuoted(t *testing.T) {
	for login, pair := range map[string]string{token + "\n": "x-access-token:" + token, "me:" + token: "me:" + token, token + ":": token + ":"} {
		for _, form := range []string{token, "tok%2Ben%2F0123456789", base64.StdEncoding.EncodeToString([]byte(pair))} {
			if got := strings.TrimRight(quote("\x1bbad\n\xff "+form, secret.New(login)), "="); got != "bad ? [secret]" {
				t.Errorf("%q as %s: %s", login, form, got)
			}
			if got := quote(strings.Repeat(".", maxQuote-5)+form, secret.New(login)); strings.Trim(got, ".") != "[secret]…" {
				t.Errorf("%q as %s, at the cut: %s", login, form, got)
			}
		}
	}
}

func packets(lines ...string) (out string) {
	for _, line := range lines {
		if line == "" {
			out += "0000"
		} else {
			out += fmt.Sprintf("%04x%s", len(line)+4, line)
		}
	}
	return out
}

func advertise(capabilities string) string {
	return packets("# service=git-receive-pack\n", "", id{}.String()+" capabilities^{}\x00"+capabilities+"\n", "")
}

func pushEmpty(t *testing.T, transport http.RoundTripper, to Target) error {
	empty, _ := workspace.Open(t.Context(), nil, "")
	to.Branch = "b"
	_, err := Push(t.Context(), transport, to, empty, "m", time.Unix(1, 0))
	return err
}

func TestARemotesAnswersAreExplained(t *testing.T) {
	plain, banded, fine := advertise("report-status"), advertise("report-status side-band-64k"), packets("unpack ok\n", "ok refs/heads/b\n", "")
	type answer struct {
		status       int
		refs, report string
		code         fault.Code
		words        string
	}
	var c answer
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case r.URL.Path == "/moved":
			t.Error("a redirect was followed")
		case c.status != 0:
			w.Header().Set("Location", "/moved")
			http.Error(w, "no to "+r.Header.Get("Authorization"), c.status)
		case r.Method == http.MethodGet:
			w.Header().Set("Content-Type", "application/x-git-receive-pack-advertisement")
			_, _ = io.WriteString(w, c.refs)
		default:
			w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
			_, _ = io.WriteString(w, c.report)
		}
	}))
	defer server.Close()
	for _, c = range []answer{
		{refs: plain, report: fine},
		{refs: banded, report: packets("\x01", "\x01"+fine[:9], "\x02hello", "\x01"+fine[9:], "")},
		{status: 200, code: fault.PushRefused, words: "smart HTTP"},
		{status: 302, code: fault.PushRefused, words: "redirect"},
		{status: 401, code: fault.PushRefused, words: "no to Basic [secret]"},
		{status: 403, code: fault.PushRefused},
		{status: 404, code: fault.PushRefused},
		{status: 429, code: fault.RemoteUnavailable},
		{status: 503, code: fault.RemoteUnavailable},
		{refs: packets("ERR not " + token), code: fault.PushRefused, words: "not [secret]"},
		{refs: advertise("report-status object-format=sha256"), code: fault.PushRefused, words: "SHA-1"},
		{refs: advertise("quiet"), code: fault.PushRefused, words: "report"},
		{refs: plain[:len(plain)-4], code: fault.RemoteUnavailable},
		{refs: plain[:len(plain)-4] + strings.Repeat(packets(strings.Repeat("a", 65000)), maxAdvertisement/65000+1) + "0000", code: fault.PushRefused, words: "MiB"},
		{refs: plain, report: packets("unpack ok\n"), code: fault.RemoteUnavailable},
		{refs: plain, report: packets("unpack ok\n", "ng refs/heads/b locked\n", ""), code: fault.PushRefused, words: "push: locked"},
		{refs: banded, report: packets("\x02not "+token[:5], "\x03"+token[5:]), code: fault.PushRefused, words: "not [secret]"},
		{refs: banded, report: strings.Repeat(packets("\x01"), maxReport) + packets("\x01"+fine, ""), code: fault.RemoteUnavailable},
	} {
		err := pushEmpty(t, server.Client().Transport, Target{Remote: server.URL, Login: secret.New(token)})
		if c.code == "" && err != nil || c.code != "" && (!fault.Is(err, c.code) || !strings.Contains(err.Error(), c.words)) {
			t.Errorf("%d %.80q %.80q: %v", c.status, c.refs, c.report, err)
		}
	}
}

func TestARemoteThatIsNotReached(t *testing.T) {
	for _, c := range []struct {
		to   Target
		dial error
		want fault.Code
	}{
		{Target{Remote: good}, &outbound.Forbidden{Class: outbound.Loopback}, fault.PushRefused},
		{Target{Remote: good, Login: secret.New(token)}, fmt.Errorf("about %s", token), fault.RemoteUnavailable},
		{Target{Remote: "http://git.example/a"}, io.EOF, fault.RemoteUnavailable},
		{Target{Remote: "http://git.example/a", Login: secret.New(token)}, io.EOF, fault.InvalidArgument},
	} {
		dial := func(context.Context, string, string) (net.Conn, error) { return nil, c.dial }
		if err := pushEmpty(t, &http.Transport{DialContext: dial}, c.to); !fault.Is(err, c.want) || strings.Contains(err.Error(), token) {
			t.Errorf("%v: %v", c, err)
		}
	}
}
