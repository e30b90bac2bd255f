package scrub

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
)

// ErrUnreadable means that a response is in a form that can't be scrubbed, and so must not be passed on.
var ErrUnreadable = errors.New("its response has an encoding or a protocol that Hutch can't scrub of secrets")

// Prepare makes a request ask only for what can be scrubbed.
func Prepare(header http.Header) {
	accepted := "identity"
	for coding := range strings.SplitSeq(strings.ToLower(strings.Join(header.Values("Accept-Encoding"), ",")), ",") {
		name, weight, _ := strings.Cut(strings.ReplaceAll(coding, " ", ""), ";q=")
		if name == "gzip" && (weight == "" || strings.Trim(weight, "0.") != "") {
			accepted = "gzip"
		}
	}
	if header["Accept-Encoding"] != nil {
		header.Set("Accept-Encoding", accepted)
	}
	header.Del("Sec-WebSocket-Extensions")
}

// Header scrubs a header in place.
func (n Needles) Header(header http.Header) {
	for name, values := range header {
		for i := range values {
			values[i] = n.Text(values[i])
		}
		if n.InName(name) {
			delete(header, name)
		}
	}
}

// Response scrubs a response's header, and has its body scrubbed as it is read. Its trailer is the caller's to scrub.
func (n Needles) Response(res *http.Response) error {
	n.Header(res.Header)
	n.Header(res.Trailer)
	res.Status = ""
	body := res.Body
	if res.StatusCode == http.StatusSwitchingProtocols {
		conn, ok := body.(io.ReadWriteCloser)
		if !ok || !strings.EqualFold(res.Header.Get("Upgrade"), "websocket") {
			return ErrUnreadable
		}
		res.Body = struct {
			io.Reader
			io.WriteCloser
		}{n.WebSocket(conn), conn}
		return nil
	}
	if res.Request.Method == http.MethodHead || res.StatusCode == http.StatusNoContent || res.StatusCode == http.StatusNotModified || res.ContentLength == 0 {
		return nil
	}
	var scrubbed io.Reader
	switch strings.ToLower(strings.Join(res.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		scrubbed = n.Reader(body)
	case "gzip", "x-gzip":
		scrubbed = compress(n.Reader(lazily(func() (io.Reader, error) { return gzip.NewReader(body) })))
		forgetLength(res)
	case "deflate":
		scrubbed = n.Reader(lazily(func() (io.Reader, error) { return zlib.NewReader(body) }))
		res.Header.Del("Content-Encoding")
		forgetLength(res)
	default:
		return ErrUnreadable
	}
	res.Body = struct {
		io.Reader
		io.Closer
	}{scrubbed, body}
	return nil
}

// forgetLength drops what described the bytes as they came.
func forgetLength(res *http.Response) {
	res.ContentLength = -1
	for _, name := range []string{"Content-Length", "Content-Md5", "Content-Digest", "Digest", "Accept-Ranges"} {
		res.Header.Del(name)
	}
}

// lazily opens a decoder at the first read, as that waits for the body, and the header must not.
func lazily(open func() (io.Reader, error)) io.Reader { return &lazy{open: open} }

type lazy struct {
	open func() (io.Reader, error)
	r    io.Reader
}

func (l *lazy) Read(into []byte) (int, error) {
	if l.r == nil {
		r, err := l.open()
		if err != nil {
			return 0, err
		}
		l.r = r
	}
	return l.r.Read(into)
}

// compress is gzip that passes each piece on at once. It only frames them: the sandbox is on this host.
func compress(r io.Reader) io.Reader {
	var out bytes.Buffer
	buf := make([]byte, 32<<10)
	w, _ := gzip.NewWriterLevel(&out, gzip.NoCompression)
	return &pieces{next: func() ([]byte, error) {
		out.Reset()
		n, err := r.Read(buf)
		// These write to memory, and can't fail.
		if _, _ = w.Write(buf[:n]); err == io.EOF {
			_ = w.Close()
		} else {
			_ = w.Flush()
		}
		return out.Bytes(), err
	}}
}
