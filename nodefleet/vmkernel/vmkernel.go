// Package vmkernel makes, from one of Debian's packages, a kernel and an initramfs for virtual machines to boot.
//
// A cache directory holds each build under its digest, and a symlink to the current one. A build never changes,
// so a newer one doesn't disturb a running node.
package vmkernel

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/debian"
)

// The files of a build.
const (
	ImageFile = "vmlinux"
	// ModulesFile is an initramfs that has only modules. Whoever boots it appends an init.
	ModulesFile     = "modules.cpio"
	manifestFile    = "manifest.json"
	manifestVersion = 1
	currentLink     = "current"
)

// Recipe says what to build, and where.
type Recipe struct {
	Cache string
	// Package is a metapackage, which stands for Debian's newest fix of one series.
	Package string
	// Modules are loaded in this order, each after those that it needs.
	Modules []string
	// DockerModules are loaded only where dockerd is to run.
	DockerModules []string
}

// Guest is the kernel of Firecracker sandboxes.
var Guest = Recipe{
	Cache: "/var/cache/hutch/guest-kernel", Package: "linux-image-6.12-cloud-amd64",
	Modules: []string{
		"crc32c_generic", "virtio_mmio", "virtio_blk", "virtio_net", "vmw_vsock_virtio_transport", "virtio_rng", "virtio_balloon",
		"ext4", "erofs", "overlay",
	},
	DockerModules: []string{
		"bridge", "br_netfilter", "veth", "nf_tables", "nft_compat", "nft_chain_nat", "nf_conntrack_netlink", "xfrm_user",
		"xt_addrtype", "xt_conntrack", "xt_MASQUERADE", "xt_nat", "xt_tcpudp",
	},
}

// Kernel is a build, and its manifest.
type Kernel struct {
	Version int `json:"version"`
	// Package is Debian's name and version for it.
	Package string `json:"package"`
	// Recipe is a digest of how it was built, which tells when to build it again.
	Recipe string `json:"recipe"`
	// SHA256 has the digests of the package, as "deb", and of the two files.
	SHA256 map[string]string `json:"sha256"`

	Dir string `json:"-"`
}

func (k *Kernel) String() string {
	return fmt.Sprintf("%s, in %s\n  %s  the package\n  %s  %s\n  %s  %s", k.Package, k.Dir,
		k.SHA256["deb"], k.SHA256[ImageFile], ImageFile, k.SHA256[ModulesFile], ModulesFile)
}

//go:embed fetch.sh
var fetch string

func (r Recipe) digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, r.Package, r.Modules, r.DockerModules, fetch)))
}

func digestOf(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// Find returns the current build, once its files have matched their digests. One of an older recipe is fs.ErrNotExist.
func (r Recipe) Find() (*Kernel, error) {
	dir, err := filepath.EvalSymlinks(filepath.Join(r.Cache, currentLink))
	if err != nil {
		return nil, err
	}
	return r.read(dir)
}

func (r Recipe) read(dir string) (*Kernel, error) {
	path := filepath.Join(dir, manifestFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	k := &Kernel{Dir: dir}
	if err := json.Unmarshal(data, k); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): run `hutch admin build-guest-kernel`", path, err)
	}
	if k.Version != manifestVersion || k.Recipe != r.digest() {
		return nil, fmt.Errorf("%s is another Hutch's: %w", path, fs.ErrNotExist)
	}
	for _, name := range []string{ImageFile, ModulesFile} {
		if got, _ := digestOf(filepath.Join(dir, name)); got == "" || got != k.SHA256[name] {
			return nil, fmt.Errorf("%s does not have the digest that %s records: run `hutch admin build-guest-kernel`", name, path)
		}
	}
	return k, nil
}

// Ensure returns the current build, making it first if there is none.
func (r Recipe) Ensure(ctx context.Context, out io.Writer) (*Kernel, error) {
	if k, err := r.Find(); !errors.Is(err, fs.ErrNotExist) {
		return k, err
	}
	return r.Build(ctx, out)
}

// Build makes Debian's newest version the current one.
func (r Recipe) Build(ctx context.Context, out io.Writer) (*Kernel, error) {
	if runtime.GOARCH != "amd64" {
		return nil, errors.New("there is a kernel for virtual machines only on x86-64")
	}
	lock, work, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	defer os.RemoveAll(work)
	hook := filepath.Join(work, "fetch.sh")
	if err := errors.Join(os.Mkdir(work+"/out", 0o700), os.WriteFile(hook, []byte(fetch), 0o600)); err != nil {
		return nil, err
	}
	fmt.Fprintf(out, "Fetching Debian's %s.\n", r.Package)
	// The hook runs only if there is something to extract. It is named from the tree, so the cache's path needs no quoting.
	err = debian.Bootstrap(ctx, lock, func(string) {}, "--mode=root", "--variant=extract", "--include=debian-archive-keyring",
		`--extract-hook=sh "$1/../fetch.sh" `+r.Package+` "$1"`, "bookworm", filepath.Join(work, "tree"))
	if err == nil {
		err = r.publish(work)
	}
	if err != nil {
		return nil, fmt.Errorf("build a kernel from %s: %w", r.Package, err)
	}
	return r.Find()
}

// begin returns the cache's lock, and an empty directory to work in.
func (r Recipe) begin(ctx context.Context) (lock *os.File, work string, err error) {
	if err := os.MkdirAll(r.Cache, 0o700); err != nil {
		return nil, "", err
	}
	if lock, err = safefile.Lock(ctx, filepath.Join(r.Cache, "build.lock"), time.Hour); err != nil {
		return nil, "", err
	}
	work = filepath.Join(r.Cache, "build")
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o700)); err != nil {
		return nil, "", errors.Join(err, lock.Close())
	}
	return lock, work, nil
}

func (r Recipe) publish(work string) error {
	name, err := os.ReadFile(filepath.Join(work, "package.txt"))
	if err != nil {
		return err
	}
	k := Kernel{Version: manifestVersion, Package: strings.TrimSpace(string(name)), Recipe: r.digest(), SHA256: map[string]string{}}
	if k.SHA256["deb"], err = digestOf(filepath.Join(work, "kernel.deb")); err != nil {
		return err
	}
	tree, out := os.DirFS(filepath.Join(work, "unpacked")), filepath.Join(work, "out")
	image, imageErr := extractImage(tree)
	modules, modulesErr := packModules(tree, r.Modules, r.DockerModules...)
	if err := errors.Join(imageErr, modulesErr); err != nil {
		return err
	}
	for name, data := range map[string][]byte{ImageFile: image, ModulesFile: modules} {
		k.SHA256[name] = fmt.Sprintf("%x", sha256.Sum256(data))
		// Readable by each machine's uid, in whose jail it is mounted.
		if err := errors.Join(safefile.Write(filepath.Join(out, name), data), os.Chmod(filepath.Join(out, name), 0o444)); err != nil {
			return err
		}
	}
	manifest, _ := json.MarshalIndent(k, "", "  ")
	if err := safefile.Write(filepath.Join(out, manifestFile), manifest); err != nil {
		return err
	}
	return r.install(out, manifest)
}

// Install makes a build from another host the current one. Fill puts its files in the directory that it is given.
func (r Recipe) Install(ctx context.Context, fill func(dir string) error) error {
	lock, work, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	defer os.RemoveAll(work)
	if err := fill(work); err != nil {
		return err
	}
	if _, err := r.read(work); err != nil {
		return err
	}
	manifest, err := os.ReadFile(filepath.Join(work, manifestFile))
	if err != nil {
		return err
	}
	return r.install(work, manifest)
}

func (r Recipe) install(out string, manifest []byte) error {
	// File by file, which also repairs a damaged copy of the same build.
	build := fmt.Sprintf("%x", sha256.Sum256(manifest))
	if err := os.MkdirAll(filepath.Join(r.Cache, build), 0o700); err != nil {
		return err
	}
	for _, name := range []string{ImageFile, ModulesFile, manifestFile} {
		if err := os.Rename(filepath.Join(out, name), filepath.Join(r.Cache, build, name)); err != nil {
			return err
		}
	}
	link := filepath.Join(r.Cache, currentLink)
	return errors.Join(os.RemoveAll(link+".new"), os.Symlink(build, link+".new"), os.Rename(link+".new", link))
}
