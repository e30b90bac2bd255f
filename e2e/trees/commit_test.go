package trees

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tree"
)

func numbered(i int) string { return fmt.Sprintf("d%03d/f%05d", i/100, i) }

func (b *box) populate(files int) {
	for i := range files {
		b.write(numbered(i), fmt.Sprintf("file %05d", i))
	}
}

func TestACommitCostsWhatHasChanged(t *testing.T) {
	b := newBox(t, newOrg(t))
	b.populate(2000)
	b.write("copy", "file 00007")
	b.write("d001/.npmrc", "token")
	first := b.commit("")
	if first.Uploaded != 20_000 || first.Bytes != 20_010 || first.Entries != 2021 || !slices.Equal(first.LeftOut, []string{"d001/.npmrc"}) {
		t.Errorf("%+v", first)
	}
	var c workspace.Committed
	if puts, gets := cost(func() { c = b.commit(first.Object) }); puts != 0 || gets != 1 || c.Uploaded != 0 || c.Object != first.Object || c.Digest != first.Digest {
		t.Errorf("unchanged: %d puts, %d gets, %+v", puts, gets, c)
	}
	// A pack is a chunk and its list.
	b.write(numbered(1000), "changed")
	if puts, gets := cost(func() { c = b.commit(first.Object) }); puts != 4 || gets != 2 || c.Uploaded != 7 || c.Digest == first.Digest {
		t.Errorf("one file: %d puts, %d gets, %+v", puts, gets, c)
	}
	var changes []workspace.Change
	from, to := b.open(first.Object), b.open(c.Object)
	if _, gets := cost(func() { changes = must(collect(workspace.Diff(t.Context(), from, to, ""))) }); gets != 2 || len(changes) != 1 {
		t.Errorf("a diff: %d gets for %d changes", gets, len(changes))
	}
	must(0, os.Rename(b.path("d003"), b.path("renamed")))
	if c = b.commit(c.Object); c.Uploaded != 0 {
		t.Errorf("a renamed directory: %+v", c)
	}
	to = b.open(c.Object)
	_, pages := cost(func() { must(collect(to.List(t.Context(), "", ""))) })
	if _, gets := cost(func() { b.filled(c.Object) }); pages < 3 || gets != 1+pages+2*2 {
		t.Errorf("a fill from %d pages and two packs took %d gets", pages, gets)
	}
}

func TestWhatIsRecordedIsWhatArrived(t *testing.T) {
	b := newBox(t, newOrg(t))
	b.populate(1500)
	base := b.commit("")
	// Enough to end a page, so that those after it move when these vanish.
	for i := range 700 {
		b.write(fmt.Sprint("d002/new", i), fmt.Sprint(i))
	}
	for _, name := range []string{"grows", "shrinks", "twin1", "twin2", "turns"} {
		b.write(name, name[:4])
	}
	b.beforeFetch = func() {
		for i := range 700 {
			must(0, os.Remove(b.path(fmt.Sprint("d002/new", i))))
		}
		b.write("grows", "much longer")
		b.write("shrinks", "")
		b.write("twin1", "no twin")
		must(0, os.Remove(b.path("turns")))
	}
	c := b.commit(base.Object)
	if !slices.Equal(model(b.filled(c.Object).dir), model(b.dir)) || c.Digest != b.commit("").Digest {
		t.Error("the commit is not of the files that were fetched")
	}
	b.write("brief", "x")
	b.beforeFetch = func() { must(0, os.Remove(b.path("brief"))) }
	if puts, _ := cost(func() { base = b.commit(c.Object) }); puts != 0 || base.Object != c.Object {
		t.Errorf("a file that came and went took %d puts", puts)
	}
}

func TestOpenAndListSayWhatIsNotThere(t *testing.T) {
	ctx, b := t.Context(), newBox(t, newOrg(t))
	empty := b.commit("")
	b.write("dir/file", "x")
	must(0, os.Symlink("dir", b.path("link")))
	stored := b.open(b.commit(empty.Object).Object)
	for path, want := range map[string][2]fault.Code{
		"dir": {fault.FileError, ""}, "dir/file": {"", fault.FileNotFound}, "link": {fault.FileError, fault.FileNotFound},
		"link/file": {fault.FileNotFound, fault.FileNotFound}, "a": {fault.FileNotFound, fault.FileNotFound},
	} {
		_, _, openErr := stored.Open(ctx, path)
		_, listErr := collect(stored.List(ctx, path, ""))
		for i, err := range []error{openErr, listErr} {
			if (err != nil || want[i] != "") && !fault.Is(err, want[i]) {
				t.Errorf("%s: %v, not %q", path, err, want[i])
			}
		}
	}
	for _, object := range []string{"", empty.Object} {
		if _, _, err := b.open(object).Open(ctx, "a"); !fault.Is(err, fault.FileNotFound) {
			t.Error(err)
		} else if must(0, b.open(object).Fill(ctx, b.guest)); len(model(b.dir)) > 0 {
			t.Error("an empty tree left files")
		}
	}
}

func TestARootKeepsAllThatItNeeds(t *testing.T) {
	b, large := newBox(t, newOrg(t)), make([]byte, 5*limits.MiB)
	must(rand.NewChaCha8([32]byte{}).Read(large))
	b.write("large", string(large))
	b.write("small", "one")
	old := b.commit("")
	b.write("small", "two")
	c := b.commit(old.Object)
	must(0, b.org.Remember(t.Context(), "head", c.Object))
	must(objects.Collect(t.Context(), 0, time.Hour))
	if must(b.org.Has(t.Context(), old.Object)) || !slices.Equal(model(b.filled(c.Object).dir), model(b.dir)) {
		t.Error("the old root was kept, or the new one's files were not")
	}
	if again := b.commit(old.Object); again.Digest != c.Digest || again.Uploaded != c.Bytes {
		t.Errorf("on a base that is gone: %+v", again)
	}
}

func TestADamagedBaseLosesNoWork(t *testing.T) {
	for _, damaged := range []string{"root", "page", "pack"} {
		b := newBox(t, newOrg(t))
		b.write("kept", "kept")
		base := b.commit("")
		name := base.Object
		for range slices.Index([]string{"root", "page", "pack"}, damaged) {
			must(0, pool.QueryRow(t.Context(), `SELECT child FROM store_links WHERE parent = $1`, name).Scan(&name))
		}
		var location string
		must(0, pool.QueryRow(t.Context(), `SELECT location FROM store_objects WHERE name = $1`, name).Scan(&location))
		must(0, backend.Delete(t.Context(), location))
		if damaged == "pack" { // A commit doesn't read packs, so another reader has to come upon it.
			if err := b.open(base.Object).Fill(t.Context(), newBox(t, b.org).guest); !fault.Is(err, fault.StoreDamaged) {
				t.Errorf("a fill: %v", err)
			}
		}
		b.write("new", "new")
		if c := b.commit(base.Object); c.Uploaded != 7 || !slices.Equal(model(b.filled(c.Object).dir), model(b.dir)) {
			t.Errorf("with a damaged %s: %+v", damaged, c)
		}
	}
}

func TestAHostileAgentIsNotBelieved(t *testing.T) {
	b := newBox(t, newOrg(t))
	listing := func(paths ...string) string {
		var out bytes.Buffer
		w := tree.NewEncoder(&out)
		for i, path := range paths {
			must(0, w.Encode(tree.Entry{Path: path, Type: tree.File, Size: int64(i), SHA256: [32]byte{1}}))
		}
		return must(&out, w.Close()).String()
	}
	type script struct {
		scan, fetch string
		leftOut     []string
		want        fault.Code
	}
	commit := func(s script) (workspace.Committed, error) {
		return workspace.Commit(t.Context(), b.org, func(_ context.Context, req *guestproto.Request, _ io.Reader, h guestproto.Handlers) error {
			if req.Op == guestproto.OpFetch {
				return h.Data([]byte(s.fetch))
			} else if err := h.Data([]byte(s.scan)); err != nil {
				return err
			}
			return h.Reply(&guestproto.Reply{LeftOut: s.leftOut})
		}, "", false)
	}
	scan, fetch := listing("a", "b"), "\x01\x01\x04true\x00"
	c := must(commit(script{scan: scan, fetch: fetch, leftOut: []string{"a\x00\xff", strings.Repeat("a", limits.MiB)}}))
	got := must(collect(b.open(c.Object).List(t.Context(), "", "")))
	if got[0].SHA256 != sha256.Sum256(nil) || got[1].SHA256 != sha256.Sum256([]byte("true")) || got[1].Size != 4 ||
		c.LeftOut[0] != "a??" || len(c.LeftOut[1]) > limits.Path {
		t.Errorf("claims were recorded: %v, %.20q", got, c.LeftOut)
	}
	for name, s := range map[string]script{
		"no listing":       {"", fetch, nil, fault.SandboxUnreachable},
		"a way out":        {listing("../a", "b"), fetch, nil, fault.SandboxUnreachable},
		"a credential":     {listing(".netrc", "b"), fetch, nil, fault.SandboxUnreachable},
		"after the end":    {scan + "x", fetch, nil, fault.SandboxUnreachable},
		"much left out":    {scan, fetch, make([]string, limits.LeftOut+1), fault.SandboxUnreachable},
		"a file cut short": {scan, fetch[:5], nil, fault.SandboxUnreachable},
		"an unasked file":  {scan, fetch + fetch[1:], nil, fault.SandboxUnreachable},
		"over 64 GiB":      {scan, "\x01\x01\x01x\x80\x80\x80\x80\x80\x02", nil, fault.LimitExceeded},
	} {
		var err error
		if puts, _ := cost(func() { _, err = commit(s) }); puts > 0 || !fault.Is(err, s.want) {
			t.Errorf("%s: %d puts, %v", name, puts, err)
		}
	}
	cut := func(_ context.Context, _ *guestproto.Request, _ io.Reader, h guestproto.Handlers) error {
		return cmp.Or(h.Data([]byte(scan[:1])), guestproto.Broken(io.EOF))
	}
	if _, err := workspace.Commit(t.Context(), b.org, cut, c.Object, false); !fault.Is(err, fault.SandboxUnreachable) {
		t.Errorf("a connection's end was taken for a listing's: %v", err)
	}
	deaf := func(context.Context, *guestproto.Request, io.Reader, guestproto.Handlers) error { return nil }
	if err := b.open(c.Object).Fill(t.Context(), deaf); !fault.Is(err, fault.SandboxUnreachable) {
		t.Errorf("a fill that was never read: %v", err)
	}
}
