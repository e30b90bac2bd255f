package tunnel

import (
	"bytes"
	"context"
	"io"
	"testing"
)

// Whatever the other end sends, a trunk ends with its wire, and hands on no more than came.
func FuzzTrunk(f *testing.F) {
	f.Add([]byte{open, 0, 0, 0, 1, 0, 0, 0, 80, data, 0, 0, 0, 1, 0, 0, 0, 2, 'h', 'i', credit, 0, 0, 0, 1, 255, 255, 255, 255, finish, 0, 0, 0, 1, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, frames []byte) {
		wire := struct {
			io.ReadCloser
			io.Writer
		}{io.NopCloser(bytes.NewReader(frames)), io.Discard}
		Serve(t.Context(), wire, func(_ context.Context, c *Conn, _ uint16) {
			c.Accept()
			if n, _ := io.Copy(c, c); n > int64(len(frames)) {
				t.Errorf("%d bytes came out of %d", n, len(frames))
			}
		})
	})
}
