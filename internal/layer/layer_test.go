package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// archive reads "dir/", "link -> target", "hard => target" and "file".
func archive(names ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range names {
		h := &tar.Header{Name: name, Typeflag: tar.TypeReg}
		if from, to, ok := strings.Cut(name, " -> "); ok {
			h = &tar.Header{Name: from, Linkname: to, Typeflag: tar.TypeSymlink}
		} else if from, to, ok := strings.Cut(name, " => "); ok {
			h = &tar.Header{Name: from, Linkname: to, Typeflag: tar.TypeLink}
		} else if strings.HasSuffix(name, "/") {
			h.Typeflag = tar.TypeDir
		}
		if err := w.WriteHeader(h); err != nil {
			panic(err)
		}
	}
	w.Close()
	return out.Bytes()
}

func stack(layers ...[]byte) (*Tree, error) {
	tree := NewTree()
	for _, data := range layers {
		index, err := List(bytes.NewReader(data), AsLayer)
		if err == nil {
			err = tree.Apply(index)
		}
		if err != nil {
			return nil, err
		}
	}
	return tree, nil
}

func paths(n *Node, prefix string) (all []string) {
	for name, child := range n.Sorted() {
		all = append(append(all, fmt.Sprintf("%s%s:%c%d", prefix, name, child.Kind, child.Layer)), paths(child, prefix+name+"/")...)
	}
	return all
}

func TestLayersStackAsInAnOverlay(t *testing.T) {
	below := archive("./", "/a/", "a/x", "./a//y", "f", "l -> a")
	for want, above := range map[string][]string{
		"a:50 a/y:00 f:00 l:20":               {"a/.wh.x"},
		"f:00 l:20":                           {".wh.a", ".wh.absent", "f/.wh.x", "l/.wh.x"},
		"a:50 a/z:01 f:00 l:20":               {"a/z", "a/.wh..wh..opq"},
		"a:50 a/x:01 a/y:00 f:00 l:20":        {"a/x", "a/.wh.x"},
		"z:01":                                {"z", ".wh..wh..opq", ".wh..wh.plnk/1"},
		"a:01 f:51 l:20":                      {"a", "f/"},
		"a:50 a/x:00 a/y:00 f:00 l:50 l/z:01": {"l/z"},
		"a:51 a/x:00 a/y:00 f:01 g:00 l:20":   {"a/", "g => f", "f"},
	} {
		tree, err := stack(below, archive(above...))
		if err != nil {
			t.Fatal(err)
		} else if got := strings.Join(paths(tree.Root, ""), " "); got != want {
			t.Errorf("%q gives %s, want %s", above, got, want)
		}
	}
}

func TestPathsResolveWithinTheTree(t *testing.T) {
	tree, _ := stack(archive("usr/lib/x", "lib -> usr/lib", "usr/abs -> /lib/x", "usr/up -> ..", "loop -> loop", "gone -> /new/place"))
	for name, want := range map[string]string{
		"/lib/x": "usr/lib/x true", "usr/abs": "usr/lib/x true", "../../lib/../up/usr": "usr true", "gone/more": "new/place/more false",
		"": " true", "loop": "too many symlinks", "lib/x/y": "not a directory",
	} {
		at, n, err := tree.Resolve(name)
		if got := fmt.Sprint(at, " ", n != nil); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, want)
		}
	}
}

func TestOnlyALayerIsRefusedForAClimbingSymlink(t *testing.T) {
	data := archive("a/fine -> ../b", "a/out -> x/../../../etc")
	for use, want := range map[Use]string{AsChanges: "/etc", AsFiles: "x/../../../etc"} {
		if index, err := List(bytes.NewReader(data), use); err != nil || index[0].Link != "../b" || index[1].Link != want {
			t.Errorf("use %d: got %+v, %v", use, index, err)
		}
	}
	if _, err := stack(data); !fault.Is(err, fault.ImageInvalid) {
		t.Errorf("as a layer: %v", err)
	}
}

func TestWhatIsOverALimitIsRefusedByItsHeader(t *testing.T) {
	header := func(h tar.Header) []byte {
		var out bytes.Buffer
		_ = tar.NewWriter(&out).WriteHeader(&h)
		return out.Bytes()
	}
	deep := make([]string, limits.ImageFiles/limits.ImageDepth+9)
	for i := range deep {
		deep[i] = fmt.Sprint(i, strings.Repeat("/d", limits.ImageDepth-1))
	}
	for want, data := range map[string][]byte{
		"unpacks to over":     header(tar.Header{Name: "f", Size: limits.ImageBytes + 1}),
		"too deep":            archive(strings.Repeat("d/", limits.ImageDepth+1)),
		"a name that a file":  archive(strings.Repeat("n", 256)),
		"extended attributes": header(tar.Header{Name: "f", PAXRecords: map[string]string{"SCHILY.xattr.user.big": strings.Repeat("x", maxXattrs)}}),
		"replace the root":    archive("."),
		"layers have over":    archive(deep...),
	} {
		if _, err := stack(data); !fault.Is(err, fault.ImageInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	index, _ := List(bytes.NewReader(header(tar.Header{Name: "d", Typeflag: tar.TypeDir, PAXRecords: map[string]string{
		"SCHILY.xattr.trusted.overlay.redirect": "/", "SCHILY.xattr.security.selinux": "x", "SCHILY.xattr.user.kept": "1",
	}})), AsLayer)
	if !reflect.DeepEqual(index[0].Xattrs, []Xattr{{"user.kept", "1"}}) {
		t.Errorf("the attributes are %v", index[0].Xattrs)
	}
}

func TestASourcesFailureIsNotTheLayers(t *testing.T) {
	broken := errors.New("the network")
	for _, start := range [][]byte{archive("f")[:512], []byte("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x00")} {
		from, err := Inflate(io.MultiReader(bytes.NewReader(start), iotest.ErrReader(broken)))
		if err == nil {
			_, err = List(from, AsLayer)
		}
		if !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzLayer(f *testing.F) {
	f.Add(archive("a/", "a/x", "l -> a", "h => a/x", "a/.wh.y", "\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		index, err := List(bytes.NewReader(data), AsLayer)
		if err != nil {
			return
		}
		for _, e := range index {
			if e.Kind != Opaque && (!filepath.IsLocal(e.Path) || path.Clean(e.Path) != e.Path) {
				t.Errorf("the path %q", e.Path)
			}
		}
		encoded := index.Encode()
		if again, err := DecodeIndex(encoded); err != nil || len(index) > 0 && !reflect.DeepEqual(again, index) || int64(len(encoded)) > index.Space() {
			t.Errorf("%+v comes back as %+v, %v", index, again, err)
		}
		_ = NewTree().Apply(index)
	})
}
