package images

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/compression"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"

	. "hutch.dev/hutch/e2e/harness"
	. "hutch.dev/hutch/e2e/registry"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// mayChown is the file capability cap_chown=ep.
const mayChown = "\x01\x00\x00\x02\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

func TestAnImageIsAsInDocker(t *testing.T) {
	image := push(t, v1.Config{
		User: "app", WorkingDir: "/srv/made", Env: []string{"A=image", "B=image", "C=image", "PATH=/opt/bin:/bin"},
		Entrypoint: []string{"sh", "-c"}, Cmd: []string{"echo $A $B >/tmp/entered"},
	}, Busybox(), Layer(
		Dir("data").As(0o750, 1200, 50), File("data/kept", "kept"), File("data/gone", ""), File("data/replaced", "old"),
		Dir("hidden"), File("hidden/old", ""), Dir("was-dir"), File("was-dir/x", ""), File("was-file", ""),
		File("one", "linked").As(0o640, 7, 1300), HardLink("two", "one"), File("far", "").As(0o644, 1<<20, 1<<20),
		Program("opt/cat").As(0o4755, 0, 0), Program("opt/chown").With("security.capability", mayChown),
		Symlink("etc/resolv.conf", "../run/nowhere"), File("proc", "in the way"),
		Entry{Header: tar.Header{Name: "dev/null", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3}},
	), LayerOf(Archive(
		File("data/.wh.gone", ""), File("data/replaced", "new"), File("hidden/new", ""), File("hidden/.wh..wh..opq", ""),
		File("was-dir", "file"), File("was-file/x", "dir"), HardLink("three", "one"),
	), tarball.WithCompression(compression.ZStd)))

	sb := Create(t, dev.Client, small(hutch.Options{Image: image, Env: map[string]string{"B": "sandbox", "C": "sandbox"}}))
	info := Must(sb.Info(t.Context()))
	Equal(t, "what it is of", []string{info.Image, info.Template, info.TemplateDigest[:7]}, []string{image, "", "sha256:"})
	env := Exec(t, sb, hutch.Command{Shell: "echo $A $B $C $HOME $PATH", Env: map[string]string{"C": "command"}})
	Equal(t, "env", string(env.Stdout), "image sandbox command /home/app /opt/bin:/bin\n")
	for script, want := range map[string]string{
		"id -u; id -G; pwd":                                               "1200\n1300 50\n/srv/made",
		"stat -c '%a %u %g' /data /one /opt/cat /far":                     "750 1200 50\n640 7 1300\n4755 0 0\n644 65534 65534",
		"stat -c %Y /data/kept":                                           "1700000000",
		"ls -A /data /hidden | xargs":                                     "/data: kept replaced /hidden: new",
		"cat /data/replaced /was-dir /was-file/x":                         "newfiledir",
		"stat -c '%h %i' /one /two /three | uniq | cut -c1-2; cat /three": "2 \nlinked", // As in an overlay, a layer counts its own names.

		"cat /etc/resolv.conf; test -d /proc/1; echo >/dev/null": "nameserver 169.254.0.21",
		"ls /tmp": "",
	} {
		Equal(t, script, Sh(t, sb, script), want)
	}
	Equal(t, "changes", Sh(t, sb, "echo more >/data/mine; mv /data/kept /data/moved; cat /data/m*"), "more\nkept")
	// gVisor has no file capabilities.
	if info.Runtime != "gvisor" {
		Equal(t, "a file's capability", Sh(t, sb, "cd /tmp; touch f; chown 5 f 2>&- || /opt/chown 6 f; stat -c %u f"), "6")
	}

	entered := Create(t, dev.Client, small(hutch.Options{Image: image, Env: map[string]string{"B": "sandbox"}, RunEntrypoint: true}))
	Equal(t, "its exit", Must(entered.Process("entrypoint").Attach(t.Context(), &hutch.Output{})).Code, 0)
	Equal(t, "what the entrypoint wrote", Sh(t, entered, "cat /tmp/entered; ls /data | xargs"), "image sandbox\nkept replaced")
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: busybox(), RunEntrypoint: true})), "invalid_argument")
}

func TestAnImageNeedsNoShell(t *testing.T) {
	sb := fromImage(t, push(t, v1.Config{User: "4321"}, Layer(Program("id"))))
	Equal(t, "a bare uid", string(Exec(t, sb, hutch.Argv("/id")).Stdout), "uid=4321 gid=0 groups=0\n")
	Contains(t, Refused(t, Err(sb.Exec(t.Context(), hutch.Shell("id"))), "command_not_found").Text(), "has no shell", "as a list")
	Must(sb.Files.WriteFile(t.Context(), "/tmp/note", []byte("kept")))
	Equal(t, "a file", string(Must(sb.Files.ReadFile(t.Context(), "/tmp/note"))), "kept")
	Must(fromImage(t, push(t, v1.Config{})).Files.WriteFile(t.Context(), "note", nil))
}

func TestCreatesShareOnePullAndImagesTheirLayers(t *testing.T) {
	Long(t)
	shared, own := Layer(File("shared", unique(""))), Layer(File("own", unique("")))
	first, second := push(t, v1.Config{}, Busybox(), shared), push(t, v1.Config{}, Busybox(), shared, own)
	// Slowly, so that they do overlap.
	const timeout = time.Hour
	slow := testhost.Slow(2 * time.Second)
	front.during(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, Must(shared.Digest()).String()) {
			time.Sleep(slow)
		}
		return false
	})
	var creates sync.WaitGroup
	for i := range testhost.Bulk(10) {
		creates.Go(func() {
			sb, err := dev.Client.Create(t.Context(), small(hutch.Options{Image: []string{first, second}[i%2], Timeout: timeout}))
			if err != nil {
				t.Error(err)
				return
			}
			if left := time.Until(Must(sb.Info(t.Context())).ExpiresAt.AsTime()); left < timeout-slow {
				t.Errorf("the pull counted against the timeout, of which %v is left", left)
			}
			Must(0, sb.Terminate(t.Context()))
		})
	}
	creates.Wait()
	repository := strings.TrimSuffix(strings.TrimPrefix(first, frontAddress), ":1")
	Equal(t, "fetches", []int{fetches(shared), fetches(own), front.count("GET ", repository+"/manifests/")}, []int{1, 1, 1})

	// Another org shares nothing.
	front.during(t, nil)
	other, _ := stranger(t, dev.URL, dev.DataDir, true)
	Create(t, other, small(hutch.Options{Image: first}))
	Equal(t, "fetches with another org's", fetches(shared), 2)
}

func TestATagIsLookedUpAndADigestIsNot(t *testing.T) {
	OnOneRuntime(t)
	tag := unique("moving") + ":latest"
	old := Image(v1.Config{Env: []string{"V=old"}}, Busybox())
	OK(t, registry.Push(tag, "", old))
	repeated := small(hutch.Options{Image: frontAddress + "/" + tag, IdempotencyKey: unique("")})
	first := Create(t, dev.Client, repeated)
	pinned := fmt.Sprintf("%s/%s@%s", frontAddress, tag, Must(old.Digest()))

	// An index, of which only one entry is for this CPU.
	entry := func(arch string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: Image(v1.Config{Env: []string{"V=" + arch}}, Busybox()), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}}
	}
	OK(t, registry.Push(tag, "", mutate.AppendManifests(empty.Index, entry("s390x"), entry(runtime.GOARCH))))
	Equal(t, "after a push", Sh(t, fromImage(t, " "+frontAddress+"/"+tag+"\n"), "echo $V"), runtime.GOARCH)
	OK(t, registry.Push(tag, "", mutate.AppendManifests(empty.Index, entry("s390x"))))
	Contains(t, Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: repeated.Image})), "image_not_found").Text(), "linux/"+runtime.GOARCH)

	front.during(t, func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusTeapot); return true })
	Equal(t, "by digest, without its registry", Sh(t, fromImage(t, pinned), "echo $V"), "old")
	Equal(t, "a repeated request", Must(dev.Client.Create(t.Context(), repeated)).ID, first.ID)
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: repeated.Image})), "registry_unavailable")
}

func TestARegistryThatLimitsOrBreaksIsAskedAgain(t *testing.T) {
	OnOneRuntime(t)
	own := Layer(File("own", unique("")))
	image := push(t, v1.Config{}, Busybox(), own)
	var asked sync.Map
	var waited atomic.Int64
	front.during(t, func(w http.ResponseWriter, r *http.Request) bool {
		times, _ := asked.LoadOrStore(r.Method+r.URL.Path, new([]time.Time))
		earlier := times.(*[]time.Time)
		*earlier = append(*earlier, time.Now())
		switch isLayer := strings.HasSuffix(r.URL.Path, Must(own.Digest()).String()); {
		case len(*earlier) == 1:
			if isLayer {
				w.Header().Set("Retry-After", "1")
			}
			w.WriteHeader(http.StatusTooManyRequests)
		case isLayer && len(*earlier) == 2:
			waited.Store(int64(time.Since((*earlier)[0])))
			w.Header().Set("Content-Length", "1000")
			_, _ = w.Write([]byte("\x1f\x8b\x08"))
		default:
			return false
		}
		return true
	})
	Sh(t, fromImage(t, image), "cat /own")
	Equal(t, "fetches, and whether Retry-After was kept to", fmt.Sprint(fetches(own), time.Duration(waited.Load()) >= time.Second), "3 true")

	front.during(t, func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	Contains(t, Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: image})), "registry_unavailable").Text(), "429")
}

func TestAPrivateRegistryTakesASecretThatIsForIt(t *testing.T) {
	OnOneRuntime(t)
	password := unique("")
	private := Must(Serve("127.0.0.1:5002", password))
	defer private.Close()
	outside.Point("registry.localhost", "127.0.0.1")
	OK(t, private.Push("app:1", password, Image(v1.Config{Env: []string{"V=private"}}, Busybox())))
	const image = "registry.localhost:5002/app:1"
	for name, value := range map[string]string{"LOGIN": "user:" + password, "WRONG": "user:not " + password, "BARE": password} {
		Must(dev.Client.PutSecret(t.Context(), hutch.SecretName{Name: name}, value, hutch.Hosts("registry.localhost:5002")))
	}
	for secret, code := range map[string]string{"": "image_denied", "WRONG": "image_denied", "BARE": "invalid_argument", "NONE": "secret_not_found"} {
		if text := Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: image, RegistrySecret: secret})), code).Text(); strings.Contains(text, password) {
			t.Errorf("the error has the password: %s", text)
		}
	}
	Equal(t, "with it", Sh(t, Create(t, dev.Client, small(hutch.Options{Image: image, RegistrySecret: "LOGIN"})), "echo $V; env | grep -c "+password+"; true"), "private\n0")
	build(t, hutch.Build{Dockerfile: "FROM $BUSYBOX\nCOPY --from=" + image + " /etc/passwd /copied", RegistrySecrets: []string{"LOGIN"}})

	Must(dev.Client.PutSecret(t.Context(), hutch.SecretName{Name: "ANYWHERE"}, "user:"+password+"\n", &hutch.SecretPolicy{Mode: "delivered"}))
	Create(t, dev.Client, small(hutch.Options{Image: "127.0.0.1:5002/app:1", RegistrySecret: "ANYWHERE"}))

	// Another registry never sees it, however it asks.
	front.during(t, func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("WWW-Authenticate", `Basic realm="give"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: "registry.localhost:5000/app:1", RegistrySecret: "LOGIN"})), "secret_forbidden")
	refusedBuild(t, hutch.Build{Dockerfile: "FROM registry.localhost:5000/app:1", RegistrySecrets: []string{"LOGIN"}}, "image_denied")
	refusedBuild(t, hutch.Build{Dockerfile: "FROM registry.localhost:5000/app:1", RegistrySecrets: []string{"ANYWHERE"}}, "secret_forbidden")
	Equal(t, "requests with a password", front.count("Basic "), 0)
	Must(dev.Client.PutSecret(t.Context(), hutch.SecretName{Name: "LOGIN"}, "user:"+password, hutch.Hosts("registry.localhost:5000")))
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: "registry.localhost:5000/app:1", RegistrySecret: "LOGIN"})), "image_denied")
	Equal(t, "once it is for that one", front.count("Basic ") > 0, true)
}

func TestARegistryIsReachedOnlyWhereTheOrgMayOrThroughAMirror(t *testing.T) {
	OnOneRuntime(t)
	other, _ := stranger(t, dev.URL, dev.DataDir, false)
	before := front.count()
	Contains(t, Refused(t, Err(other.Create(t.Context(), hutch.Options{Image: busybox()})), "image_denied").Text(), "loopback", "--allow-private")
	Contains(t, Refused(t, Err(other.Create(t.Context(), hutch.Options{Image: "private.test/app"})), "image_denied").Text(), "private address")
	Equal(t, "requests", front.count(), before)

	OK(t, registry.Push("mirror/team/app:1", "", Image(v1.Config{Env: []string{"V=mirrored"}}, Busybox())))
	Equal(t, "from the mirror", Sh(t, Create(t, other, small(hutch.Options{Image: mirrored + "/team/app:1"})), "echo $V"), "mirrored")
	Equal(t, "requests to its registry", len(outside.Seen(mirrored)), 0)
	if _, err := other.Create(t.Context(), hutch.Options{Image: mirrored + "/team/absent:1"}); err == nil || len(outside.Seen(mirrored+"/v2/team/absent")) == 0 {
		t.Errorf("the registry was not asked for what its mirror lacks: %v", err)
	}

	// Nor through a redirect.
	image := push(t, v1.Config{}, Layer(File("own", unique(""))))
	front.during(t, func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/blobs/") {
			http.Redirect(w, r, "http://private.test/redirected", http.StatusTemporaryRedirect)
		}
		return strings.Contains(r.URL.Path, "/blobs/")
	})
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: image})), "image_denied")
	Equal(t, "redirected requests", len(outside.Seen("/redirected")), 0)

	front.during(t, nil)
	for image, code := range map[string]string{
		frontAddress + "/absent:1": "image_not_found", "missing.test/app": "registry_unavailable", "Not An Image": "invalid_argument",
		"https://user:hunter2@example.test/app": "invalid_argument", "example.test/a/../b": "invalid_argument",
	} {
		if text := Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: image})), code).Text(); strings.Contains(text, "hunter2") {
			t.Errorf("the error has the password: %s", text)
		}
	}
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: image, Template: "base"})), "invalid_argument")
}

// zeros returns a zstd stream of an archive with one file of that size.
func zeros(size int64) []byte {
	var out bytes.Buffer
	packer := Must(zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest)))
	archive := tar.NewWriter(packer)
	Must(0, archive.WriteHeader(&tar.Header{Name: "zeros", Mode: 0o644, Size: size}))
	Must(io.CopyN(archive, Must(os.Open("/dev/zero")), size))
	if err := errors.Join(archive.Close(), packer.Close()); err != nil {
		panic(err)
	}
	return out.Bytes()
}

func TestAHostileLayerIsRefusedAndTouchesNothing(t *testing.T) {
	victim := t.TempDir()
	OK(t, os.WriteFile(victim+"/file", []byte("the host's"), 0o644))
	climb := strings.Repeat("../", 12) + victim[1:]
	cases := map[string]v1.Layer{
		`has ".."`:                Layer(File(climb+"/file", "")),
		"leads out of the image":  Layer(Symlink("out", climb)),
		"through the symlink":     Layer(Symlink("out", victim), File("out/file", "")),
		"is a hard link":          Layer(HardLink("in", climb+"/file")),
		"no file of the image":    Layer(HardLink("in", victim+"/file")),
		"is a device node":        Layer(Entry{Header: tar.Header{Name: "dev/null", Typeflag: tar.TypeBlock, Devmajor: 254}}),
		"names no file":           Layer(File("a/.wh...", "")),
		"not a whole tar archive": LayerOf(Archive(File("cut", strings.Repeat("x", 5000)))[:2000]),
	}
	if testhost.Runtime() == "kernel" && !testhost.InLab() {
		cases["expands absurdly"] = LayerOf(zeros(600 << 20))
	}
	for want, layer := range cases {
		_, err := dev.Client.Create(t.Context(), small(hutch.Options{Image: push(t, v1.Config{}, Busybox(), layer)}))
		Contains(t, Refused(t, err, "image_invalid").Text(), want)
	}
	// Links that only look like the host's paths stay in the sandbox, from one layer to the next too.
	sb := fromImage(t, push(t, v1.Config{}, Busybox(), Layer(Symlink("out", victim), Symlink("link", victim+"/file")), Layer(File("out/file", "the image's"), File(victim+"/other", ""))))
	Equal(t, "in the sandbox", Sh(t, sb, "cat /out/file; cat /link 2>&- || ls "+victim), "the image'sother")
	Equal(t, "on the host", fmt.Sprint(len(Must(filepath.Glob(victim+"/*"))), string(Must(os.ReadFile(victim+"/file")))), "1the host's")

	// A registry can't pass one layer off as another, which the org's other images would then get.
	honest := Layer(File("own", unique("")))
	image := push(t, v1.Config{}, honest)
	front.during(t, func(w http.ResponseWriter, r *http.Request) bool {
		swapped := strings.HasSuffix(r.URL.Path, Must(honest.Digest()).String())
		if swapped {
			w.(http.Flusher).Flush()
			_, _ = io.Copy(w, Must(Layer(File("own", "another")).Compressed()))
		}
		return swapped
	})
	Contains(t, Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: image})), "image_invalid").Text(), "digest")
}
