// Package trees tests both halves of a workspace together: the agent's service on a directory, and the control plane's
// trees in a real store. It starts no sandbox.
package trees

import (
	"context"
	"crypto/sha256"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sys/unix"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/tree"
	"hutch.dev/hutch/migrations"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
	agent "hutch.dev/hutch/nodefleet/guest/workspace"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	pool    *pgxpool.Pool
	objects *store.Store
	backend counted
)

// counted counts the requests for objects, which the marker is not.
type counted struct {
	store.Directory
	puts, gets atomic.Int64
}

func (c *counted) Put(ctx context.Context, location string, data []byte) error {
	c.puts.Add(1)
	return c.Directory.Put(ctx, location, data)
}

func (c *counted) Get(ctx context.Context, location string) (io.ReadCloser, error) {
	if filepath.Dir(location) != "v1" {
		c.gets.Add(1)
	}
	return c.Directory.Get(ctx, location)
}

func cost(work func()) (puts, gets int64) {
	puts, gets = backend.puts.Load(), backend.gets.Load()
	work()
	return backend.puts.Load() - puts, backend.gets.Load() - gets
}

func TestMain(m *testing.M) {
	ctx, dir := context.Background(), must(os.MkdirTemp("/var/tmp", "hutch-trees-"))
	defer os.RemoveAll(dir)
	must(0, os.Chmod(dir, 0o755))
	database := must(postgres.Start(ctx, filepath.Join(dir, "postgres")))
	defer func() { must(0, database.Stop()) }()
	pool = must(pgxpool.New(ctx, database.URL))
	defer pool.Close()
	must(0, migrations.Apply(ctx, pool))
	must(0, keyring.Create(dir+"/keys"))
	q := db.New(pool)
	must(0, q.Install(ctx, db.InstallParams{OrgID: ids.New(), Project: "default", AccountID: ids.New(), PepperCheck: []byte{}}))
	backend.Directory = store.Directory(dir + "/store")
	objects = store.New(&backend, pool, vault.New(q, []vault.Wrapper{vault.FromKeyring(must(keyring.Load(dir + "/keys")))}))
	m.Run()
}

func newOrg(t testing.TB) *store.Org {
	id := ids.New()
	must(pool.Exec(t.Context(), `INSERT INTO orgs (id, name) VALUES ($1, '')`, id))
	return must(objects.Org(t.Context(), id))
}

// box is an agent whose workspace is a temporary directory.
type box struct {
	t       testing.TB
	org     *store.Org
	dir     string
	service *agent.Service
	// beforeFetch stands for a workload that changes files after the scan.
	beforeFetch func()
}

func newBox(t testing.TB, org *store.Org) *box {
	return &box{t: t, org: org, dir: t.TempDir(), service: agent.New(account.NewBook(guestproto.Image{User: "1234"}))}
}

func (b *box) guest(_ context.Context, req *guestproto.Request, upload io.Reader, h guestproto.Handlers) error {
	if change := b.beforeFetch; change != nil && req.Op == guestproto.OpFetch {
		b.beforeFetch = nil
		change()
	}
	req.Path = b.dir
	handle := map[guestproto.Op]func(*call.Call) error{
		guestproto.OpScan: b.service.Scan, guestproto.OpFetch: b.service.Fetch, guestproto.OpFill: b.service.Fill,
	}[req.Op]
	fds := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	near, far := os.NewFile(uintptr(fds[0]), "near"), os.NewFile(uintptr(fds[1]), "far")
	var answering sync.WaitGroup
	defer answering.Wait()
	defer near.Close()
	answering.Go(func() {
		defer far.Close()
		in := must(call.Accept(far))
		in.Finish(handle(in))
	})
	go func() {
		if _, err := io.Copy(near, guestproto.Encode(req, upload)); err != nil {
			near.Close()
		}
	}()
	return guestproto.Receive(near, h)
}

func (b *box) commit(base string) workspace.Committed {
	return must(workspace.Commit(b.t.Context(), b.org, b.guest, base, false))
}

func (b *box) open(object string) *workspace.Tree {
	return must(workspace.Open(b.t.Context(), b.org, object))
}

// filled returns another box, with the files of object.
func (b *box) filled(object string) *box {
	other := newBox(b.t, b.org)
	return must(other, b.open(object).Fill(b.t.Context(), other.guest))
}

func (b *box) path(name string) string { return b.dir + "/" + name }

func (b *box) write(name, content string) {
	must(0, os.MkdirAll(filepath.Dir(b.path(name)), 0o755))
	must(0, os.WriteFile(b.path(name), []byte(content), 0o644))
}

// model lists a directory with none of the code under test.
func model(dir string) (entries []tree.Entry) {
	must(0, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		e := tree.Entry{Path: must(filepath.Rel(dir, path)), Type: tree.Directory, Mode: uint32(must(info, err).Mode().Perm())}
		if info.Mode().IsRegular() {
			e.Type, e.Size, e.SHA256 = tree.File, info.Size(), sha256.Sum256(must(os.ReadFile(path)))
		} else if !info.IsDir() {
			e.Type, e.Target = tree.Symlink, must(os.Readlink(path))
		}
		entries = append(entries, e)
		return nil
	}))
	return entries[1:]
}

func collect[V any](values iter.Seq2[V, error]) (all []V, err error) {
	for v, err := range values {
		if err != nil {
			return all, err
		}
		all = append(all, v)
	}
	return all, nil
}
