package images

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	. "hutch.dev/hutch/e2e/harness"
	. "hutch.dev/hutch/e2e/registry"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/disk"
	hutch "hutch.dev/hutch/sdk/go"
)

// cached returns the node's layers. Its disk pool is mounted nowhere, so they are found through its descriptor.
func (o *own) cached() []string {
	for _, fd := range Must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", o.PID()))) {
		if layers, _ := filepath.Glob(fd + "/cache.v1/*/*.layer"); layers != nil {
			return layers
		}
	}
	return nil
}

func (o *own) cachedCopy(layer v1.Layer) string {
	layers := o.cached()
	if i := slices.IndexFunc(layers, func(path string) bool { return strings.Contains(path, Must(layer.DiffID()).Hex) }); i >= 0 {
		return layers[i]
	}
	return ""
}

// stored returns the store's files, largest first, and their size.
func (o *own) stored() (paths []string, total int64) {
	sizes := map[string]int64{}
	_ = filepath.WalkDir(string(o.DataDir)+"/store", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains(path, "marker") {
			paths, sizes[path] = append(paths, path), Must(entry.Info()).Size()
			total += sizes[path]
		}
		return nil
	})
	slices.SortFunc(paths, func(a, b string) int { return int(sizes[b] - sizes[a]) })
	return paths, total
}

func flip(path string) {
	f := Must(os.OpenFile(path, os.O_RDWR, 0))
	defer f.Close()
	at, one := Must(f.Stat()).Size()/2, make([]byte, 1)
	Must(f.ReadAt(one, at))
	Must(f.WriteAt([]byte{one[0] ^ 1}, at))
}

// noise returns a layer with a file that doesn't compress, and what sha256sum says of that.
func noise(mib int) (v1.Layer, string) {
	data := make([]byte, mib<<20)
	rand.Read(data)
	return Layer(File("noise", string(data))), fmt.Sprintf("%x  /noise", sha256.Sum256(data))
}

func (o *own) sum(options hutch.Options) (string, error) {
	// A size of its own, so that no pool has it.
	o.sizes++
	options.MemoryMiB, options.DiskMiB = 128+o.sizes, 64
	sb, err := o.client.Create(o.t.Context(), options)
	if err != nil {
		return "", err
	}
	defer func() { OK(o.t, sb.Terminate(o.t.Context())) }()
	return Sh(o.t, sb, "sha256sum /noise"), nil
}

func TestAFlippedBitIsCaughtAndFetchedAgain(t *testing.T) {
	Long(t)
	o := install(t)
	layer, want := noise(3)
	image := push(t, v1.Config{}, Busybox(), layer)
	Must(o.client.BuildTemplate(t.Context(), "app", hutch.Build{Image: image, MemoryMiB: 128}))
	fromImage, fromTemplate := hutch.Options{Image: image}, hutch.Options{Template: "app"}

	flip(o.cachedCopy(layer))
	Equal(t, "after a flip on the node", Must(o.sum(fromTemplate)), want)
	Contains(t, o.Output(), "a cached layer is damaged")
	for _, drive := range Must(filepath.Glob(filepath.Dir(o.cachedCopy(layer)) + "/*.erofs")) {
		flip(drive)
	}
	Equal(t, "after a flip in its drive", Must(o.sum(fromTemplate)), want)
	Equal(t, "fetches from the registry", fetches(layer), 1)
	if testhost.Runtime() != "kernel" {
		return
	}

	for _, damage := range []func(string){flip, func(path string) { OK(t, os.Remove(path)) }} {
		paths, _ := o.stored()
		for _, path := range paths[:3] {
			damage(path)
		}
		OK(t, os.Remove(o.cachedCopy(layer)))
		Refused(t, Err(o.sum(fromTemplate)), "store_damaged")
		Refused(t, o.client.ExportTemplate(t.Context(), "app", io.Discard), "store_damaged")
		Equal(t, "from its registry again", Must(o.sum(fromImage)), want)
		Equal(t, "the template, which shares what that has mended", Must(o.sum(fromTemplate)), want)
		admin(t, o.DataDir, "collect")
	}
}

func TestOneImportMendsAStoreThatHasLostEverything(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	Parallel(t)
	o := install(t)
	layer, want := noise(16)
	image, archive := push(t, v1.Config{}, Busybox(), layer), saved(Image(v1.Config{}, Busybox(), layer))
	lose := func() {
		paths, _ := o.stored()
		for _, path := range append(paths, o.cached()...) {
			OK(t, os.Remove(path))
		}
	}
	Must(o.sum(hutch.Options{Image: image}))
	lose()
	Equal(t, "pulled again", Must(o.sum(hutch.Options{Image: image})), want)

	Must(o.client.ImportTemplate(t.Context(), "app", bytes.NewReader(archive)))
	admin(t, o.DataDir, "collect", "--grace", "0s") // The upload, whose own loss would fail one more import.
	lose()
	Refused(t, Err(o.sum(hutch.Options{Template: "app"})), "store_damaged")
	Must(o.client.ImportTemplate(t.Context(), "app", bytes.NewReader(archive)))
	Equal(t, "imported again", Must(o.sum(hutch.Options{Template: "app"})), want)
}

func TestTheNodesCacheEvictsAndNeverPassesItsCap(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	Parallel(t)
	o := install(t, "--cache-mib", "12")
	var layers []v1.Layer
	var images, sums []string
	for range 4 {
		layer, sum := noise(4)
		layers, images, sums = append(layers, layer), append(images, push(t, v1.Config{}, Busybox(), layer)), append(sums, sum)
	}
	held := Create(t, o.client, small(hutch.Options{Image: images[0]}))
	for _, i := range []int{1, 2, 3, 1} {
		Equal(t, "its file", Must(o.sum(hutch.Options{Image: images[i]})), sums[i])
		var total int64
		for _, path := range o.cached() {
			total += Must(os.Stat(path)).Size()
		}
		if total > 12<<20 || o.cachedCopy(layers[0]) == "" {
			t.Errorf("the cache has %d bytes: %q", total, o.cached())
		}
	}
	Equal(t, "fetches of one that was evicted", fetches(layers[1]), 1)
	Equal(t, "the sandbox that ran meanwhile", Sh(t, held, "sha256sum /noise"), sums[0])

	second := Create(t, o.client, small(hutch.Options{Image: images[1]}))
	Contains(t, Refused(t, Err(o.sum(hutch.Options{Image: images[2]})), "no_capacity").Text(), "--cache-mib")
	OK(t, second.Terminate(t.Context()))
	Equal(t, "once there is room", Must(o.sum(hutch.Options{Image: images[2]})), sums[2])
	huge, _ := noise(12)
	Contains(t, Refused(t, Err(o.sum(hutch.Options{Image: push(t, v1.Config{}, huge)})), "no_capacity").Text(), "holds 12")
}

func TestEachOrgsDataIsItsOwnAndDiesWithItsKey(t *testing.T) {
	OnOneRuntime(t)
	Parallel(t)
	o := install(t)
	layer, want := noise(2)
	image := push(t, v1.Config{Env: []string{"PRIVATE=a-private-word"}}, Busybox(), layer)
	Must(o.client.BuildTemplate(t.Context(), "app", hutch.Build{Image: image}))
	paths, alone := o.stored()
	content := Must(io.ReadAll(Must(layer.Uncompressed())))[5000:5032]
	for _, path := range paths {
		if data := Must(os.ReadFile(path)); bytes.Contains(data, content) || bytes.Contains(data, []byte("a-private-word")) {
			t.Errorf("%s is plaintext", path)
		}
	}
	Equal(t, "the same search on the node", bytes.Contains(Must(os.ReadFile(o.cachedCopy(layer))), content), true)

	// The same layers again cost their org next to nothing, and another org all of it.
	Must(o.client.BuildTemplate(t.Context(), "again", hutch.Build{Image: push(t, v1.Config{User: "app"}, Busybox(), layer)}))
	_, again := o.stored()
	other, _ := stranger(t, "http://"+o.address, o.DataDir, true)
	theirs := Create(t, other, small(hutch.Options{Image: image}))
	if _, both := o.stored(); again > alone*11/10 || both-again < alone*9/10 || len(o.cached()) != 4 {
		t.Errorf("the store went from %d bytes to %d and %d, and the node has %q", alone, again, both, o.cached())
	}

	org, sb := Must(o.client.WhoAmI(t.Context())).OrgId, Must(o.client.Create(t.Context(), hutch.Options{Template: "app"}))
	for _, args := range [][]string{{org}, {org, "--yes"}} {
		if out, err := cli(o.DataDir, append([]string{"admin", "shred", "--data-dir", string(o.DataDir)}, args...)...); err == nil {
			t.Errorf("shred %v went ahead: %s", args, out)
		}
	}
	OK(t, sb.Terminate(t.Context()))
	admin(t, o.DataDir, "shred", org, "--yes")
	conn := Must(o.Database(t.Context()))
	defer conn.Close(t.Context())
	var keys int
	OK(t, conn.QueryRow(t.Context(), `SELECT count(*) FROM store_keys WHERE org_id = $1`, org).Scan(&keys))
	Equal(t, "its keys", keys, 0)
	Refused(t, Err(o.sum(hutch.Options{Template: "app"})), "template_not_found")
	Eventually(t, "the node has only the other org's", func() bool { return len(o.cached()) == 2 })
	admin(t, o.DataDir, "collect")
	if _, left := o.stored(); left > alone*11/10 {
		t.Errorf("%d bytes are left, and one org has %d", left, alone)
	}
	Equal(t, "the other org's sandbox", Sh(t, theirs, "sha256sum /noise"), want)
	Equal(t, "under a new key", Must(o.sum(hutch.Options{Image: image})), want)
}

func TestAFullStoreFailsTheActionAndNothingElse(t *testing.T) {
	OnOneRuntime(t)
	small := Must(disk.Mount("tmpfs", 0, "size=8m"))
	defer small.Close()
	o := install(t, "--store", disk.Path(small)+"/store")
	little, want := noise(1)
	big, _ := noise(10)
	Must(o.client.BuildTemplate(t.Context(), "app", hutch.Build{Image: push(t, v1.Config{}, Busybox(), little)}))
	_, _, err := tryBuild(o.client, "app", hutch.Build{Image: push(t, v1.Config{}, Busybox(), big)})
	Contains(t, Refused(t, err, "store_unavailable").Text(), "the store is full")
	_, _, err = tryBuild(o.client, "app", hutch.Build{Dockerfile: "FROM $BUSYBOX\nRUN head -c 9000000 /dev/urandom >/noise"})
	Contains(t, Refused(t, err, "store_unavailable").Text(), "line 2: ", "the store is full")
	Equal(t, "the template as it was", Must(o.sum(hutch.Options{Template: "app"})), want)

	admin(t, o.DataDir, "collect", "--grace", "0s", "--store", disk.Path(small)+"/store")
	Must(o.client.BuildTemplate(t.Context(), "app", hutch.Build{Dockerfile: "FROM " + busybox() + "\nRUN head -c 3000000 /dev/urandom >/noise"}))

	// A replica that is given another directory neither writes there nor takes the store for damaged.
	OK(t, o.Stop())
	o.start("--store", t.TempDir())
	Contains(t, Refused(t, Err(o.sum(hutch.Options{Template: "app"})), "store_unavailable").Text(), "not the installation's")
	Sh(t, Create(t, o.client, hutch.Options{}), "true")
}

func TestTheStoreInS3(t *testing.T) {
	OnOneRuntime(t)
	endpoint, kill := StartS3(t, 8300)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
	bucket := s3.New(s3.Options{
		BaseEndpoint: new(endpoint), UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider("key", "secret", ""), HTTPClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	})
	Eventually(t, "S3 answers", func() bool {
		return Err(bucket.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("hutch")})) == nil
	})
	Eventually(t, "S3 takes objects", func() bool {
		return Err(bucket.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("hutch"), Key: new("probe"), Body: strings.NewReader(strings.Repeat("x", 100_000))})) == nil
	})
	objects := func() []types.Object {
		return Must(bucket.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: new("hutch"), Prefix: new("site/v1/")})).Contents
	}

	const store = "s3://hutch/site/"
	o := install(t, "--store", store)
	layer, want := noise(3)
	image := push(t, v1.Config{}, Busybox(), layer)
	if _, err := o.client.BuildTemplate(t.Context(), "app", hutch.Build{Image: image}); err != nil {
		t.Fatal(err, o.Output())
	}
	OK(t, os.Remove(o.cachedCopy(layer)))
	Equal(t, "from S3", Must(o.sum(hutch.Options{Template: "app"})), want)
	if local, _ := o.stored(); len(objects()) < 8 || local != nil {
		t.Errorf("S3 has %d objects, and the data directory %q", len(objects()), local)
	}

	largest := slices.MaxFunc(objects(), func(a, b types.Object) int { return int(*a.Size - *b.Size) })
	Must(bucket.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: new("hutch"), Key: largest.Key}))
	for _, path := range o.cached() {
		OK(t, os.Remove(path))
	}
	Refused(t, Err(o.sum(hutch.Options{Template: "app"})), "store_damaged")
	Equal(t, "mended", Must(o.sum(hutch.Options{Image: image})), want)

	OK(t, o.client.DeleteTemplate(t.Context(), "app"))
	admin(t, o.DataDir, "collect", "--grace", "0s", "--keep-cached", "0s", "--store", store)
	for _, left := range objects() {
		Contains(t, fmt.Sprint(*left.Key, *left.Size), "marker")
	}

	Must(o.client.BuildTemplate(t.Context(), "app", hutch.Build{Image: image}))
	kill()
	fresh, _ := noise(1)
	Refused(t, Err(o.sum(hutch.Options{Image: push(t, v1.Config{}, fresh)})), "store_unavailable")
	Equal(t, "what the node has, while S3 is down", Must(o.sum(hutch.Options{Template: "app"})), want)
}
