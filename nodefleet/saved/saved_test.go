package saved

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"hutch.dev/hutch/internal/ids"
	. "hutch.dev/hutch/nodefleet/boxtest"
)

func TestMain(m *testing.M) { Main(m) }

// sparse saves a part whose one file has runs of data, of zeros and of holes, and returns that file's content.
func sparse(t *testing.T, s *Shelf, id, name string, random *rand.Rand) []byte {
	draft, content := Must(s.Begin(id, Files)), make([]byte, 1+random.IntN(5*window))
	defer draft.Abandon()
	f := Must(os.Create(filepath.Join(draft.Path, name)))
	for range 12 {
		from := random.IntN(len(content))
		run := content[from:min(len(content), from+1+random.IntN(1<<random.IntN(21)))]
		if clear(run); random.IntN(3) > 0 {
			_, _ = rand.NewChaCha8([32]byte{byte(from)}).Read(run)
		}
		Must(f.WriteAt(run, int64(from)))
	}
	if err := errors.Join(f.Truncate(int64(len(content))), f.Close(), draft.Commit(false)); err != nil {
		t.Fatal(err)
	}
	return content
}

func TestAPartTravelsWholeOrNotAtAll(t *testing.T) {
	s, random := Must(Open(NewSpec(t).Disks)), rand.New(rand.NewPCG(5, 6))
	for range 20 {
		from, to := ids.New(), ids.New()
		content := sparse(t, s, from, "disk.ext4", random)
		var stream bytes.Buffer
		Must(0, s.Export(from, Files, &stream))
		spoilt := bytes.Clone(stream.Bytes())
		spoilt[len(spoilt)/2] ^= 1
		for _, bad := range [][]byte{spoilt, stream.Bytes()[:random.IntN(stream.Len())]} {
			if s.Import(to, Files, bytes.NewReader(bad)) == nil || !errors.Is(s.Check(t.Context(), to, Files), ErrUnsound) {
				t.Fatal("a broken stream was taken")
			}
		}
		Must(0, s.Import(to, Files, &stream))
		if got := Must(os.ReadFile(s.disks.Path(Dir(to, Files) + "/disk.ext4"))); !bytes.Equal(got, content) {
			t.Fatal("another file arrived")
		}
		Must(0, errors.Join(s.Remove(from), s.Remove(to)))
	}
	if left := Must(os.ReadDir(s.disks.Path(top))); len(left)+len(s.Ages()) > 0 {
		t.Errorf("left: %v, %v", left, s.Ages())
	}
}

func TestDamageIsFoundAndNeverExported(t *testing.T) {
	s := Must(Open(NewSpec(t).Disks))
	for _, name := range []string{"memory", "disk.ext4"} {
		id := ids.New()
		sparse(t, s, id, name, rand.New(rand.NewPCG(7, 8)))
		Must(0, errors.Join(s.Export(id, Files, &bytes.Buffer{}), Must(Open(s.disks)).Check(t.Context(), id, Files)))
		f := Must(os.OpenFile(s.disks.Path(Dir(id, Files)+"/"+name), os.O_WRONLY, 0))
		Must(f.WriteAt([]byte("rot"), 0))
		f.Close()
		for _, err := range []error{Must(Open(s.disks)).Check(t.Context(), id, Files), s.Export(id, Files, &bytes.Buffer{})} {
			if !errors.Is(err, ErrUnsound) {
				t.Errorf("with a damaged %s: %v", name, err)
			}
		}
	}
}
