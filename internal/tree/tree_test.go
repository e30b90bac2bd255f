package tree

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

func file(path string) Entry {
	return Entry{Path: path, Type: File, Mode: 0o644, Size: 3, SHA256: [32]byte{1, 31: 2}}
}
func dir(path string) Entry { return Entry{Path: path, Type: Directory, Mode: 0o755} }
func link(path, target string) Entry {
	return Entry{Path: path, Type: Symlink, Mode: Permissions, Target: target}
}

func encode(entries ...Entry) []byte {
	var out bytes.Buffer
	w := NewEncoder(&out)
	for _, e := range entries {
		_ = w.Encode(e)
	}
	_ = w.Close()
	return out.Bytes()
}

func read(data []byte) (entries []Entry, err error) {
	for r := NewReader(bufio.NewReader(bytes.NewReader(data))); ; {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return entries, err
		}
		entries = append(entries, e)
	}
}

// In the order of plain strings, "a.txt" would come before "a/b".
var sample = []Entry{dir("a"), dir("a/b"), file("a/b/\n\xff"), link("a/c", "../\xfe"), file("a.txt"), dir("empty")}

func TestAListingIsReadWholeOrNotAtAll(t *testing.T) {
	data := encode(sample...)
	if got, err := read(data); err != nil || !slices.Equal(got, sample) {
		t.Fatal(got, err)
	}
	for size := range data {
		if _, err := read(data[:size]); !errors.Is(err, ErrMalformed) {
			t.Errorf("cut at %d: %v", size, err)
		}
	}
	if _, err := read(append([]byte{version + 1}, data[1:]...)); !errors.Is(err, ErrMalformed) {
		t.Errorf("of another version: %v", err)
	}
}

func TestHostileListingsAreRefused(t *testing.T) {
	setuid := file("b")
	setuid.Mode = 0o4755
	for name, c := range map[string]struct{ bad, good []Entry }{
		"out of order":      {[]Entry{file("b"), file("a")}, []Entry{file("a"), file("b")}},
		"twice":             {[]Entry{dir("a"), file("a")}, []Entry{dir("a"), file("b")}},
		"no path":           {[]Entry{file("")}, []Entry{file("a")}},
		"absolute":          {[]Entry{file("/a")}, []Entry{file("a")}},
		"empty name":        {[]Entry{dir("a"), file("a/")}, []Entry{dir("a"), file("a/b")}},
		"dot":               {[]Entry{dir(".")}, []Entry{dir(".a")}},
		"dots":              {[]Entry{dir("a"), file("a/..")}, []Entry{dir("a"), file("a/...")}},
		"NUL":               {[]Entry{file("a\x00")}, []Entry{file("a\x01")}},
		"long name":         {[]Entry{file(strings.Repeat("a", 256))}, []Entry{file(strings.Repeat("a", 255))}},
		"no parent":         {[]Entry{dir("a"), file("a/b/c")}, []Entry{dir("a"), dir("a/b"), file("a/b/c")}},
		"parent's namesake": {[]Entry{dir("a"), file("ab/c")}, []Entry{dir("ab"), file("ab/c")}},
		"below a file":      {[]Entry{file("a"), file("a/b")}, []Entry{dir("a"), file("a/b")}},
		"below a symlink":   {[]Entry{link("a", "/etc"), file("a/b")}, []Entry{link("a", "/etc"), file("b")}},
		"credential":        {[]Entry{dir("a"), file("a/.Netrc")}, []Entry{dir("a"), file("a/netrc")}},
		"no target":         {[]Entry{link("a", "")}, []Entry{link("a", "b")}},
		"NUL in a target":   {[]Entry{link("a", "b\x00")}, []Entry{link("a", "b")}},
		"long target":       {[]Entry{link("a", strings.Repeat("a", limits.Path+1))}, []Entry{link("a", strings.Repeat("a", limits.Path))}},
		"setuid":            {[]Entry{setuid}, []Entry{file("b")}},
		"negative size":     {[]Entry{{Path: "a", Type: File, Size: -1}}, []Entry{{Path: "a", Type: File}}},
		"unknown type":      {[]Entry{{Path: "a", Type: Symlink + 1}}, []Entry{{Path: "a", Type: Directory}}},
	} {
		if _, err := read(encode(c.bad...)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		} else if _, err := read(encode(c.good...)); err != nil {
			t.Errorf("%s, mended: %v", name, err)
		}
	}
}

func TestLimitsAreMetExactly(t *testing.T) {
	target := strings.Repeat("t", 2*limits.KiB-8)
	for name, c := range map[string]struct {
		most  int
		entry func(i int) Entry
	}{
		"entries": {limits.WorkspaceEntries, func(i int) Entry { return dir(fmt.Sprint(1_000_000 + i)) }},
		"names":   {limits.WorkspaceNames / (2 * limits.KiB), func(i int) Entry { return link(fmt.Sprintf("%08d", i), target) }},
		"depth":   {limits.WorkspaceDepth, func(i int) Entry { return dir(strings.Repeat("d/", i) + "d") }},
		"bytes":   {2, func(i int) Entry { return Entry{Path: fmt.Sprint(i), Type: File, Size: limits.WorkspaceBytes / 2} }},
	} {
		var data bytes.Buffer
		for w, i := NewEncoder(&data), 0; i <= c.most; i++ {
			_ = w.Encode(c.entry(i))
		}
		r, n := NewReader(bufio.NewReader(&data)), 0
		_, err := r.Next()
		for ; err == nil; _, err = r.Next() {
			n++
		}
		if n != c.most || !fault.Is(err, fault.LimitExceeded) {
			t.Errorf("%s: after %d of %d: %v", name, n, c.most, err)
		}
	}
}

func TestCredentials(t *testing.T) {
	for want, paths := range map[bool][]string{
		true:  {".ssh", "a/.SSH/id", ".aws/config", "a/b/.netrc", ".Git-Credentials", ".npmrc", ".config/gh", "a/.CONFIG/Gh/hosts.yml"},
		false: {"ssh", ".sshd", "a.npmrc", ".config", "gh", ".config/ghc", ".config/a/gh", "config/gh", ".git/config"},
	} {
		for _, path := range paths {
			if Credential(path) != want {
				t.Errorf("%s: not %v", path, want)
			}
		}
	}
}

func TestWantedPathsAreBatchedAndChecked(t *testing.T) {
	paths := slices.Repeat([]string{strings.Repeat("a", 255)}, 20_000)
	upload, n := Wanted(paths)
	got, err := ReadWanted(bytes.NewReader(upload))
	if err != nil || n == len(paths) || !slices.Equal(slices.Collect(got), paths[:n]) {
		t.Fatal(n, err)
	}
	for _, bad := range []string{string(upload) + paths[0] + "\x00", "\x01a", "\x02a\x00", "\x01../a\x00", "\x01a\x00.ssh/id\x00"} {
		if _, err := ReadWanted(strings.NewReader(bad)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%.20q: %v", bad, err)
		}
	}
}

func TestContentsAreReadWholeAndBounded(t *testing.T) {
	var data bytes.Buffer
	w := NewContentWriter(&data)
	_ = w.Gone()
	_ = w.File(func(to io.Writer) error {
		for _, piece := range []string{"ab", "", "cde"} {
			_, _ = io.WriteString(to, piece)
		}
		return nil
	})
	read := func(data []byte, room int64) (string, error) {
		var out strings.Builder
		r := NewContentReader(bufio.NewReader(bytes.NewReader(data)), &Tally{bytes: limits.WorkspaceBytes - room})
		for range 2 {
			size, found, err := r.Next(&out)
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&out, "(%d %v)", size, found)
		}
		return out.String(), nil
	}
	if got, err := read(data.Bytes(), 5); got != "(0 false)abcde(5 true)" {
		t.Error(got, err)
	} else if _, err := read(data.Bytes(), 4); !fault.Is(err, fault.LimitExceeded) {
		t.Errorf("with too little room: %v", err)
	}
	for size := range data.Len() {
		if _, err := read(data.Bytes()[:size], 5); !errors.Is(err, ErrMalformed) {
			t.Errorf("cut at %d: %v", size, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(encode(sample...))
	f.Add(encode(link("a", "/"), file("a/b")))
	f.Add(encode(dir(".config"), dir(".config/gi"), file("x/..")))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := read(data)
		types := map[string]Type{".": Directory}
		for _, e := range entries {
			if !filepath.IsLocal(e.Path) || filepath.Clean(e.Path) != e.Path || Credential(e.Path) ||
				types[e.Path] != 0 || types[filepath.Dir(e.Path)] != Directory {
				t.Fatalf("took %q", e.Path)
			}
			types[e.Path] = e.Type
		}
		sorted := slices.IsSortedFunc(entries, func(a, b Entry) int {
			return slices.Compare(strings.Split(a.Path, "/"), strings.Split(b.Path, "/"))
		})
		if again, err := read(encode(entries...)); !sorted || err != nil || !slices.Equal(again, entries) {
			t.Fatal(sorted, again, err)
		}
	})
}
