package controlplane

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// shownFiles bounds those of a tree whose contents an approver sees.
const shownFiles = 64

func (x *exhibitor) addUpload(content *io.Reader, isTree bool) error {
	data, err := io.ReadAll(io.LimitReader(*content, limits.HeldUpload+1))
	if err != nil {
		return fault.New(fault.Canceled, "the upload broke off")
	} else if len(data) > limits.HeldUpload {
		return fault.New(fault.LimitExceeded, "an upload that needs an approval can be at most %d MiB", limits.HeldUpload/limits.MiB).
			Remedy("Have a smaller one approved for a time, which covers any size.")
	}
	if *content = bytes.NewReader(data); !isTree {
		x.add("content", data, false)
		return nil
	}
	sum := sha256.Sum256(data)
	x.whole = append(x.whole, [2][]byte{[]byte("tree"), sum[:]})
	return x.showTree(tar.NewReader(bytes.NewReader(data)))
}

func (x *exhibitor) showTree(archive *tar.Reader) error {
	var listing strings.Builder
	for files := 0; ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			x.show("entries", []byte(listing.String()), limits.ShownBody)
			return nil
		} else if err != nil {
			return invalid("the tree is no tar archive: %v", err)
		}
		if fmt.Fprintf(&listing, "%v %d %q", h.FileInfo().Mode(), h.Size, h.Name); h.Linkname != "" {
			fmt.Fprintf(&listing, " -> %q", h.Linkname)
		}
		// A sparse file may be of any size.
		if h.Size > 0 && files < shownFiles && h.Size <= limits.HeldUpload {
			content, _ := io.ReadAll(archive)
			x.show(clip("content of "+h.Name), content, limits.ShownBody/shownFiles)
			files++
		} else if h.Size > 0 {
			listing.WriteString(" (not shown)")
		}
		listing.WriteString("\n")
	}
}
