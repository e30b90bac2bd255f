package hutch

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// An entry is a line: its type, its name and its target. Raw archives would all fail their checksums.
func FuzzUnpack(f *testing.F) {
	f.Add("2 up ..\n0 up/victim\n5 up")
	f.Add("5 d\n2 d/l ../..\n1 x d/l/victim\n0 x")
	f.Fuzz(func(t *testing.T, entries string) {
		outside := t.TempDir()
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for line := range strings.Lines(entries) {
			// Were the guard to fail, the damage would stay in the test's directory.
			if fields := append(strings.Split(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), " /", " "+outside+"/"), " "), "", ""); fields[0] != "" && strings.Count(entries, "..") < 4 {
				_ = w.WriteHeader(&tar.Header{Typeflag: fields[0][0], Name: fields[1], Linkname: fields[2], Mode: 0o777})
			}
		}
		into := filepath.Join(outside, "a/b/c/into")
		victim := filepath.Join(filepath.Dir(into), "victim")
		if _ = w.Close(); os.MkdirAll(into, 0o700) != nil || os.WriteFile(victim, []byte("kept"), 0o600) != nil {
			t.Fatal("can't prepare")
		}
		_ = unpack(&archive, nil, into)
		beside, _ := os.ReadDir(filepath.Dir(into))
		if info, err := os.Lstat(victim); err != nil || info.Size() != 4 || info.Mode() != 0o600 || len(beside) != 2 {
			t.Fatalf("beside the destination are %v, and the victim is %v, %v", beside, info, err)
		}
	})
}
