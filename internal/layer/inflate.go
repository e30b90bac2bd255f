package layer

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"hutch.dev/hutch/internal/limits"
)

// maxWindow bounds the memory that a stream can ask its reader for. It is that of `zstd --long`.
const maxWindow = 128 * limits.MiB

// Inflate returns what a stream of gzip, zstd or bzip2 holds, and any other as it is. It goes by the first bytes,
// as media types are often wrong.
func Inflate(from io.Reader) (io.ReadCloser, error) { return inflate(from, false) }

// InflateAny also takes xz, which ADD unpacks.
func InflateAny(from io.Reader) (io.ReadCloser, error) { return inflate(from, true) }

func inflate(from io.Reader, takeXZ bool) (_ io.ReadCloser, err error) {
	i := &inflater{in: &source{Reader: from}, close: func() {}}
	in := bufio.NewReaderSize(i.in, 64*limits.KiB)
	switch magic, _ := in.Peek(10); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b\x08")):
		i.out, err = gzip.NewReader(in)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		var z *zstd.Decoder
		if z, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err == nil {
			i.out, i.close = z, z.Close
		}
	case bytes.HasPrefix(magic, []byte("BZh")) && bytes.HasSuffix(magic, []byte("1AY&SY")):
		i.out = bzip2.NewReader(in)
	case takeXZ && bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		i.out, err = xz.NewReader(in)
	default:
		i.out = in
	}
	if err != nil {
		return nil, i.explain(err)
	}
	return i, nil
}

type inflater struct {
	in      *source
	out     io.Reader
	written int64
	close   func()
}

func (i *inflater) Read(p []byte) (int, error) {
	n, err := i.out.Read(p)
	if i.written += int64(n); i.written > limits.ExpansionFloor+limits.Expansion*i.in.read {
		return 0, invalid("it expands absurdly: %d KiB of it unpack to %d MiB", i.in.read/limits.KiB, i.written/limits.MiB).
			Because("The limit is %d MiB, and %d times the compressed size on top.", limits.ExpansionFloor/limits.MiB, limits.Expansion)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = i.explain(err)
	}
	return n, err
}

func (i *inflater) explain(err error) error {
	if i.in.failure != nil {
		return i.in.failure
	}
	return invalid("it can't be decompressed").Because("%v.", err)
}

func (i *inflater) Close() error {
	i.close()
	return nil
}
