package trees

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/controlplane/gitpush"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

const token = "token-0123456789"

func gitCommand(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "gc.auto=0"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	return cmd
}

func git(dir string, args ...string) string {
	out, err := gitCommand(dir, args...).CombinedOutput()
	if err != nil {
		panic(fmt.Sprintf("git %v: %v: %s", args, err, out))
	}
	return strings.TrimSpace(string(out))
}

// host serves a repository with git's own receive-pack, at its strictest.
type host struct {
	*httptest.Server
	dir string
	// beforePack stands for another pusher.
	beforePack func()
}

func newHost(t *testing.T) *host {
	h := &host{dir: t.TempDir()}
	git(h.dir, "init", "--bare", "--template=")
	h.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// With so low a limit, the pack is indexed, which refuses an object that is there twice.
		cmd := gitCommand(h.dir, "-c", "receive.fsckObjects=true", "-c", "receive.unpackLimit=1", "-c", "receive.denyNonFastForwards=true",
			"receive-pack", "--stateless-rpc", ".")
		switch user, password, _ := r.BasicAuth(); {
		case user != "x-access-token" && user != "me" || password != token:
			http.Error(w, "who is "+password+"?", http.StatusUnauthorized)
			return
		case r.Method == http.MethodGet && r.RequestURI == "/repo.git/info/refs?service=git-receive-pack":
			w.Header().Set("Content-Type", "application/x-git-receive-pack-advertisement")
			must(io.WriteString(w, "001f# service=git-receive-pack\n0000"))
			cmd.Args = append(cmd.Args, "--advertise-refs")
		case r.RequestURI == "/repo.git/git-receive-pack" && r.Header.Get("Content-Type") == "application/x-git-receive-pack-request":
			w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
			if cmd.Stdin = r.Body; h.beforePack != nil {
				h.beforePack()
			}
		}
		out, _ := cmd.Output()
		_, _ = w.Write(out)
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *host) push(b *box, object, branch, base, login string) (string, error) {
	to := gitpush.Target{Remote: h.URL + "/repo.git/", Branch: branch, Base: base, Login: secret.New(login)}
	return gitpush.Push(b.t.Context(), h.Client().Transport, to, b.open(object), "For "+branch+"\x00", time.Unix(1_700_000_000, 0))
}

func TestAPushIsWhatGitWouldTakeAndCheckOut(t *testing.T) {
	h, b, large := newHost(t), newBox(t, newOrg(t)), make([]byte, 300_000)
	must(rand.NewChaCha8([32]byte{}).Read(large))
	// Git sorts "a.txt" before the directory "a", and a listing after it.
	for name, content := range map[string]string{
		"a/x": "same", "a.txt": "same", "a0": "", "b/x": "same", "c/\xff\n": string(large), "run": "a.txt",
		".github/git": "1", ".gitmodules": "", "git~2": "2", ".gitx": "3", "gitmod~5/x": "4",
	} {
		b.write(name, content)
	}
	must(0, os.Chmod(b.path("run"), 0o755))
	must(0, os.Symlink("a.txt", b.path("link")))
	want := model(b.dir)
	for _, name := range []string{
		".git/config", "a/.GIT/hooks/x", "only/.git", "GIT~1/x", ".git. ", ".git::$INDEX_ALLOCATION/x", `x\.git`, `.git\x`, ".g\u200cit/x", ".git\xff",
		"a/.gitmodules/x", "a/.gitattributes/x",
	} {
		b.write(name, "left out")
	}
	for _, name := range []string{".gitmodules", ".GitModules .", "gitmod~1", "gi7eba~9", "gi7e~123", "~1234567", ".gitmodule\ufeffs", `x\.gitmodules`} {
		must(0, os.Symlink("elsewhere", b.path("b/"+name)))
	}
	must(0, os.MkdirAll(b.path("empty/too"), 0o755))
	commit := must(h.push(b, b.commit("").Object, "hutch/a", "", token))
	clone := t.TempDir()
	git(clone, "clone", "--template=", "--branch", "hutch/a", h.dir, ".")
	if got := git(clone, "log", "--format=%H|%P|%an <%ae>|%ct|%s"); got != commit+"||Hutch <hutch@localhost>|1700000000|For hutch/a" {
		t.Error(got)
	}
	must(0, os.RemoveAll(clone+"/.git"))
	if got := model(clone); !slices.Equal(got, want) {
		t.Errorf("the clone has\n%v, not\n%v", got, want)
	} else if out := git(h.dir, "fsck", "--strict", "--unreachable", "--no-progress"); strings.Contains(out, "unreachable") {
		t.Errorf("more was sent than the commit has: %s", out)
	}
}

func TestAPushFindsItsParentAndNeverForces(t *testing.T) {
	h, b := newHost(t), newBox(t, newOrg(t))
	b.write("file", "content")
	object := b.commit("").Object
	push := func(branch, base, parent string) string {
		t.Helper()
		commit := must(h.push(b, object, branch, base, "me:"+token))
		if got := git(h.dir, "log", "-1", "--format=%H|%P", branch); got != commit+"|"+parent {
			t.Errorf("%s from %q: %s, whose parent is not %q", branch, base, got, parent)
		}
		return commit
	}
	refused := func(branch, base, login, words string) {
		t.Helper()
		if _, err := h.push(b, object, branch, base, login); !fault.Is(err, fault.PushRefused) || !strings.Contains(err.Error(), words) {
			t.Errorf("%s from %q: %v", branch, base, err)
		}
	}
	master := push("master", "", "")
	refused("master", "", token, "base")
	one := push("one", "", master)
	main := push("main", "one", one)
	refused("main", "", token, "base")
	two := push("two", "", main)
	two = push("two", "", two)
	refused("three", "missing", token, "no branch")
	refused("two", "", "wrong-token", "401 Unauthorized: who is [secret]?")

	must(0, os.Mkdir(h.dir+"/hooks", 0o755))
	must(0, os.WriteFile(h.dir+"/hooks/pre-receive", []byte("#!/bin/sh\necho not with "+token+"\nexit 1\n"), 0o755))
	refused("two", "", token, "hook declined not with [secret]")
	must(0, os.RemoveAll(h.dir+"/hooks"))

	theirs := git(h.dir, "commit-tree", "-p", two, "-m", "Theirs", two+"^{tree}")
	h.beforePack = func() { git(h.dir, "update-ref", "refs/heads/two", theirs) }
	refused("two", "", token, "refused the push")
	push("two", "", theirs)
}
