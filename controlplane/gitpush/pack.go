package gitpush

import (
	"context"
	"encoding/binary"
	"io"
	"strings"

	"github.com/klauspost/compress/zlib"

	"hutch.dev/hutch/internal/tree"
)

// writePack makes the second pass, and writes each object once, as gitformat-pack(5) says. It uses o up.
func (o *objects) writePack(ctx context.Context, to io.Writer) error {
	sum := newHash()
	out := io.MultiWriter(to, sum)
	if _, err := out.Write(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(o.all)))); err != nil {
		return err
	}
	compressor, _ := zlib.NewWriterLevel(out, zlib.BestSpeed)
	write := func(k kind, size int64, content io.Reader) error {
		// The first byte has the type and the size's last four bits, and a varint the rest of those.
		header := []byte{byte(k)<<4 | byte(size&15)}
		if size > 15 {
			header = binary.AppendUvarint([]byte{header[0] | 0x80}, uint64(size>>4))
		}
		if _, err := out.Write(header); err != nil {
			return err
		}
		compressor.Reset(out)
		if _, err := io.CopyBuffer(compressor, content, o.buf); err != nil {
			return err
		}
		return compressor.Close()
	}
	for _, made := range o.made {
		if err := write(made.kind, int64(len(made.data)), strings.NewReader(made.data)); err != nil {
			return err
		}
	}
	err := o.files.Walk(ctx, func(e tree.Entry, content io.Reader) error {
		if _, due := o.blobs[e.SHA256]; !due || e.Type != tree.File {
			return nil
		}
		delete(o.blobs, e.SHA256)
		return write(blobKind, e.Size, content)
	})
	if err == nil {
		_, err = to.Write(sum.Sum(nil))
	}
	return err
}
