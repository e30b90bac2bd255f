package e2b

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func download(c *call) error {
	file, err := c.transferred()
	if err != nil {
		return err
	}
	// The whole file answers a Range that can't be used, and an If-Range, whose truth is known too late.
	asked, _ := controlplane.ParseRange(c.r.Header.Get("Range"))
	head := c.r.Method == http.MethodHead
	if head || c.r.Header.Get("If-Range") != "" {
		asked = nil
	}
	compress, err := wantsGzip(c.r.Header.Get("Accept-Encoding"))
	if err != nil {
		return err
	}
	// The console may share this origin, so a guest's file is never to be rendered.
	out := &fileBody{call: c, status: http.StatusOK, header: http.Header{
		"Content-Type": {"application/octet-stream"}, "X-Content-Type-Options": {"nosniff"}, "Content-Security-Policy": {"sandbox; default-src 'none'"},
		"Cache-Control": {"no-store"}, "Accept-Ranges": {"bytes"}, "Vary": {"Accept-Encoding"},
	}}
	var packer *gzip.Writer
	begin := func(info *hutchv1.FileInfo, span controlplane.Span) io.Writer {
		out.header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": fmt.Sprintf("%.255s", info.Name)}))
		out.header.Set("Last-Modified", info.ModifiedAt.AsTime().Format(http.TimeFormat))
		if head {
			span.Length = info.Size
		} else if asked != nil {
			out.status = http.StatusPartialContent
			out.header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", span.Offset, span.Offset+span.Length-1, info.Size))
		} else if compress && span.Length > 0 {
			out.header.Set("Content-Encoding", "gzip")
			packer, _ = gzip.NewWriterLevel(out, gzip.BestSpeed)
			return packer
		}
		out.header.Set("Content-Length", strconv.FormatInt(span.Length, 10))
		return out
	}
	if head { // The first byte stands for all, unless there is none.
		err = c.plane.ReadEntry(c.step(file), c.who, file, &controlplane.Span{Length: 1}, begin)
	}
	if !head || fault.Is(err, fault.RangeInvalid) {
		err = c.plane.ReadEntry(c.step(file), c.who, file, asked, begin)
	}
	switch {
	case fault.Is(err, fault.RangeInvalid):
		return withStatus(http.StatusRequestedRangeNotSatisfiable, err)
	case err == nil && packer != nil:
		err = packer.Close()
	case err == nil:
		_, err = out.Write(nil)
	}
	return err
}

// wantsGzip reports whether a request takes gzip and names nothing else. Clients list it among others unasked, and a plain body is cheaper and has a length.
func wantsGzip(accepted string) (bool, error) {
	takes, others := map[string]bool{}, false
	for item := range strings.SplitSeq(strings.ToLower(strings.ReplaceAll(accepted, " ", "")), ",") {
		coding, weight, _ := strings.Cut(item, ";q=")
		q, _ := strconv.ParseFloat(cmp.Or(weight, "1"), 64)
		takes[coding], others = q > 0, others || q > 0 && coding != "gzip"
	}
	allows := func(coding string, unnamed bool) bool {
		for _, name := range []string{coding, "*"} {
			if taken, named := takes[name]; named {
				return taken
			}
		}
		return unnamed
	}
	packed, plain := allows("gzip", false), allows("identity", true)
	if !packed && !plain {
		return false, withStatus(http.StatusNotAcceptable, invalid("the Accept-Encoding %.100q allows neither gzip nor identity", accepted))
	}
	return packed && (!plain || !others), nil
}

// fileBody holds its headers back until the first byte, so that an error before that can still be told.
type fileBody struct {
	*call
	header http.Header
	status int
	begun  bool
}

func (b *fileBody) Write(p []byte) (int, error) {
	if !b.begun {
		b.begun = true
		maps.Copy(b.w.Header(), b.header)
		b.w.WriteHeader(b.status)
		// Cutting the connection is the only way left to say that the body is not whole.
		b.refuse = func(err error) {
			b.explain(err)
			panic(http.ErrAbortHandler)
		}
	}
	return b.w.Write(p)
}
