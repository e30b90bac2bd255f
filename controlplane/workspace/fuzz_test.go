package workspace

import (
	"reflect"
	"testing"

	"hutch.dev/hutch/internal/tree"
)

func FuzzObjects(f *testing.F) {
	root, _ := encodeRoot([]page{{first: "a", object: "o", entries: 1, bytes: 2}})
	listed, _ := encodePage([]item{{Entry: tree.Entry{Path: "a", Type: tree.File, Size: 1}, place: place{"p", 3}}})
	f.Add(root)
	f.Add(listed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if pages, err := decodeRoot(data); err == nil {
			encoded, _ := encodeRoot(pages)
			if again, err := decodeRoot(encoded); err != nil || !reflect.DeepEqual(again, pages) {
				t.Fatalf("%v came back as %v, %v", pages, again, err)
			}
		}
		if items, err := decodePage(data); err == nil {
			encoded, _ := encodePage(items)
			if again, err := decodePage(encoded); err != nil || !reflect.DeepEqual(again, items) {
				t.Fatalf("%v came back as %v, %v", items, again, err)
			}
		}
	})
}
