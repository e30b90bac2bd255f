package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/migrations"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// open returns a store on a PostgreSQL of its own, and two orgs' parts of it.
func open(t *testing.T) (s *Store, one, other *Org) {
	dir := must(os.MkdirTemp("/var/tmp", "hutch-store-"))
	must(0, os.Chmod(dir, 0o755))
	database := must(postgres.Start(t.Context(), filepath.Join(dir, "postgres")))
	pool := must(pgxpool.New(context.Background(), database.URL))
	t.Cleanup(func() {
		pool.Close()
		must(0, database.Stop())
		must(0, os.RemoveAll(dir))
	})
	must(0, migrations.Apply(t.Context(), pool))
	must(0, keyring.Create(dir+"/keys"))
	q, orgs := db.New(pool), []string{ids.New(), ids.New()}
	must(0, q.Install(t.Context(), db.InstallParams{OrgID: orgs[0], Project: "default", AccountID: ids.New(), PepperCheck: []byte{}}))
	must(pool.Exec(t.Context(), `INSERT INTO orgs (id, name) VALUES ($1, '')`, orgs[1]))
	s = New(Directory(dir+"/store"), pool, vault.New(q, []vault.Wrapper{vault.FromKeyring(must(keyring.Load(dir + "/keys")))}))
	return s, must(s.Org(t.Context(), orgs[0])), must(s.Org(t.Context(), orgs[1]))
}

func (s *Store) usage() (files int, size int64) {
	_ = filepath.WalkDir(string(s.backend.(Directory)), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files, size = files+1, size+must(entry.Info()).Size()
		}
		return nil
	})
	return files, size
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data))
	return data
}

func read(ctx context.Context, o *Org, name string) ([]byte, error) {
	var out bytes.Buffer
	blob, err := o.OpenBlob(ctx, name)
	if err == nil {
		_, err = blob.WriteTo(&out)
	}
	return out.Bytes(), err
}

func TestBlobsAreChunkedCompressedAndSharedWithinAnOrg(t *testing.T) {
	s, one, other := open(t)
	const size = 12 << 20
	grows := func(o *Org, data []byte) int64 {
		_, before := s.usage()
		name := must(o.PutBlob(t.Context(), data))
		if !bytes.Equal(must(read(t.Context(), o, name)), data) {
			t.Fatal("a blob came back changed")
		}
		if o == one && len(data) > 0 {
			// From the middle of one chunk to beyond the end.
			blob := must(o.OpenBlob(t.Context(), name))
			if !bytes.Equal(must(io.ReadAll(io.NewSectionReader(blob, 12345, 2*size))), data[12345:]) {
				t.Error("part of a blob came back changed")
			} else if _, err := read(t.Context(), other, name); err == nil {
				t.Error("another org read it")
			}
		}
		_, after := s.usage()
		return after - before
	}
	data := noise(1, size)
	edited := append(append(append([]byte{}, data[:size/2]...), "an insertion"...), data[size/2:]...)
	first, again, shifted, theirs, text := grows(one, data), grows(one, data), grows(one, edited), grows(other, data), grows(one, bytes.Repeat([]byte("text "), size/5))
	if grows(one, nil); first < size || again != 0 || shifted > size/3 || theirs < size || text > size/100 {
		t.Errorf("first %d, again %d, after an insertion %d, in another org %d, text %d", first, again, shifted, theirs, text)
	}
}

func TestAnObjectOpensOnlyUnchangedAndUnderItsName(t *testing.T) {
	k := newKeys(noise(1, keySize))
	sealed := k.seal("name", []byte("content"))
	if got, err := k.open("name", sealed); string(got) != "content" || err != nil {
		t.Fatal(got, err)
	}
	for bit := range 8 * len(sealed) {
		flipped := bytes.Clone(sealed)
		flipped[bit/8] ^= 1 << (bit % 8)
		if _, err := k.open("name", flipped); err == nil {
			t.Errorf("bit %d went unnoticed", bit)
		}
	}
	_, moved := k.open("other", sealed)
	_, stolen := newKeys(noise(2, keySize)).open("name", sealed)
	if moved == nil || stolen == nil {
		t.Errorf("under another name: %v; under another key: %v", moved, stolen)
	}
}

// Writers keep making the same few blobs and dropping them, so they want just the chunks that the collector is taking.
func TestCollectingBesideWritersLosesNothing(t *testing.T) {
	s, org, _ := open(t)
	for _, grace := range []time.Duration{0, Grace} {
		var writers, collectors sync.WaitGroup
		var done atomic.Bool
		var kept, failed, freed atomic.Int64
		for range 2 {
			collectors.Go(func() {
				for !done.Load() {
					freed.Add(must(s.Collect(t.Context(), grace, time.Hour)))
					time.Sleep(10 * time.Millisecond)
				}
			})
		}
		for writer := range uint64(3) {
			writers.Go(func() {
				r, key := rand.New(rand.NewPCG(writer, 0)), fmt.Sprint(writer)
				for round := 0; round < 60 || kept.Load() < 20; round++ {
					data := noise(r.Uint64N(8), 10_000)
					name, err := org.PutBlob(t.Context(), data)
					if err == nil {
						err = org.Remember(t.Context(), key, name)
					}
					if fault.Is(err, fault.StoreUnavailable) {
						failed.Add(1)
						continue
					}
					kept.Add(must(int64(1), err))
					if got, err := read(t.Context(), org, must(org.Recall(t.Context(), key))); err != nil || !bytes.Equal(got, data) {
						t.Errorf("a blob that was kept is lost: %v", err)
						return
					}
				}
			})
		}
		writers.Wait()
		done.Store(true)
		collectors.Wait()
		if grace == 0 && freed.Load() == 0 || grace > 0 && failed.Load() > 0 {
			t.Errorf("with a grace of %v, %d bytes were freed and %d writes failed", grace, freed.Load(), failed.Load())
		}
	}

	// A writer that died between its write and its row leaves nothing for good either.
	must(0, s.queries.BeginWrite(t.Context(), "v1/orphan"))
	must(0, s.put(t.Context(), "v1/orphan", []byte("x")))
	must(s.Collect(t.Context(), 0, 0))
	if files, _ := s.usage(); files != 2 {
		t.Errorf("%d files are left, besides the marker and a write that may be under way", files-2)
	}
	must(s.pool.Exec(t.Context(), `UPDATE store_trash SET due = now()`))
	must(s.Collect(t.Context(), 0, 0))
	if files, _ := s.usage(); files != 1 {
		t.Errorf("%d files are left besides the marker", files-1)
	}
}
