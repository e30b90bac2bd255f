// Package images tests images, templates and the store. It is part of the suite that every runtime must pass,
// and runs in package world's namespace, with real registry servers on its loopback.
package images

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/inproc"
	. "hutch.dev/hutch/e2e/registry"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

const (
	// Hutch pulls from front, which passes requests on to the registry.
	frontAddress, registryAddress = "127.0.0.1:5000", "127.0.0.1:5001"
	// mirrored is a registry that doesn't exist, and that front mirrors.
	mirrored = "mirrored.test"
)

var (
	outside  *world.World
	dev      *inproc.Dev
	registry *Server
	front    = &frontDoor{}
)

func TestMain(m *testing.M) {
	world.Enter(testhost.Prepare)
	testhost.Main(m, func() (_ func() error, err error) {
		if outside, err = world.Start(); err != nil {
			return nil, err
		}
		if registry, err = Serve(registryAddress, ""); err != nil {
			return nil, errors.Join(err, outside.Close())
		}
		server := front.serve()
		closeRest := func() error { return errors.Join(server.Close(), registry.Close(), outside.Close()) }
		if dev, err = inproc.Start(flags("--registry-mirror", mirrored+"="+frontAddress+"/mirror")...); err != nil {
			return nil, errors.Join(err, closeRest())
		}
		return func() error { return errors.Join(dev.Stop(), closeRest()) }, nil
	})
}

func flags(more ...string) []string {
	return append(append(outside.Flags(), "--allow-private", "127.0.0.1", "--pool-size", "0", "--pool-budget", "4"), more...)
}

// frontDoor notes each request, and lets a test answer it instead.
type frontDoor struct {
	mu     sync.Mutex
	seen   []string
	meddle func(w http.ResponseWriter, r *http.Request) (answered bool)
}

func (f *frontDoor) serve() *http.Server {
	quiet := log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registryAddress})
	proxy.Transport, proxy.ErrorLog = &http.Transport{DisableKeepAlives: true}, quiet
	server := &http.Server{ErrorLog: quiet, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		meddle := f.meddle
		f.seen = append(f.seen, r.Method+" "+r.URL.Path+" "+r.Header.Get("Authorization"))
		f.mu.Unlock()
		if meddle == nil || !meddle(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})}
	go server.Serve(Must(net.Listen("tcp", frontAddress))) //nolint:errcheck // Until it is closed.
	return server
}

func (f *frontDoor) during(t *testing.T, meddle func(http.ResponseWriter, *http.Request) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.meddle = meddle; meddle != nil {
		t.Cleanup(func() { f.during(t, nil) })
	}
}

// count returns how many requests had all of the parts.
func (f *frontDoor) count(parts ...string) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, line := range f.seen {
		all := true
		for _, part := range parts {
			all = all && strings.Contains(line, part)
		}
		if all {
			n++
		}
	}
	return n
}

func fetches(layer v1.Layer) int { return front.count("GET ", "/blobs/"+Must(layer.Digest()).String()) }

func unique(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

// push returns the name of a new image.
func push(t *testing.T, config v1.Config, layers ...v1.Layer) string {
	t.Helper()
	tag := unique("test/") + ":1"
	OK(t, registry.Push(tag, "", Image(config, layers...)))
	return frontAddress + "/" + tag
}

// busybox is a small image to build on.
var busybox = sync.OnceValue(func() string {
	Must(0, registry.Push("busybox:1", "", Image(v1.Config{}, Busybox())))
	return frontAddress + "/busybox:1"
})

// small keeps the many sandboxes here cheap.
func small(o hutch.Options) hutch.Options {
	o.MemoryMiB, o.DiskMiB = 256, 256
	return o
}

func fromImage(t *testing.T, image string) *hutch.Sandbox {
	t.Helper()
	return Create(t, dev.Client, small(hutch.Options{Image: image}))
}

func fromTemplate(t *testing.T, template string) *hutch.Sandbox {
	t.Helper()
	return Create(t, dev.Client, small(hutch.Options{Template: template}))
}

// directory returns a new one with files. A name that ends with "@" is a symlink.
func directory(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if link, ok := strings.CutSuffix(path, "@"); ok {
			OK(t, os.Symlink(text, link))
		} else {
			OK(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return dir
}

// tryBuild returns a template of a new name, and its log. In a Dockerfile, $BUSYBOX is that image.
func tryBuild(client *hutch.Client, name string, b hutch.Build) (*hutch.Template, string, error) {
	var log bytes.Buffer
	b.Log, b.MemoryMiB, b.DiskMiB, b.Dockerfile = &log, 256, 256, strings.ReplaceAll(b.Dockerfile, "$BUSYBOX", busybox())
	built, err := client.BuildTemplate(context.Background(), name, b)
	return built, log.String(), err
}

func build(t *testing.T, b hutch.Build) (*hutch.Template, string) {
	t.Helper()
	built, log, err := tryBuild(dev.Client, unique("t"), b)
	if err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	return built, log
}

func refusedBuild(t *testing.T, b hutch.Build, code string) string {
	t.Helper()
	_, _, err := tryBuild(dev.Client, unique("t"), b)
	return Refused(t, err, code).Text()
}

// stranger returns a new org's key and token. It may reach the registries only if granted.
func stranger(t *testing.T, url string, dataDir DataDir, granted bool) (key, token *hutch.Client) {
	k, tok, _ := SignUp(t, url, unique("p")+"@example.com", "")
	key, token = Client(t, url, k), Client(t, url, tok)
	if granted {
		admin(t, dataDir, "grant", Must(key.WhoAmI(t.Context())).OrgId, "127.0.0.1")
	}
	return key, token
}

// cli runs hutch against an installation, and returns all that it printed.
func cli(dataDir DataDir, args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), args...)
	cmd.Env = os.Environ()
	for name, value := range dataDir.Env("dev.env") {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func admin(t *testing.T, dataDir DataDir, args ...string) string {
	t.Helper()
	out, err := cli(dataDir, append(append([]string{"admin"}, args...), "--data-dir", string(dataDir))...)
	if err != nil {
		t.Fatalf("hutch admin %v: %v\n%s", args, err, out)
	}
	return out
}
