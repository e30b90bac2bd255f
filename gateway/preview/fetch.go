package preview

import (
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
)

// fetches reports whether a request has no body and may be repeated, as a dev server's page has them by the thousand.
func (v *visit) fetches() bool {
	r := v.in
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.ContentLength == 0 && r.Header["Upgrade"] == nil && !v.needsHTTP2() && !v.route.TLS
}

// fetch does for those what ReverseProxy does for the rest, with a fraction of the work. It returns an error only if nothing was answered.
func (v *visit) fetch(ctx context.Context) error {
	out := &http.Request{Method: v.in.Method, URL: new(*v.in.URL), Header: maps.Clone(v.in.Header)}
	dropHopByHop(out.Header)
	if v.aim(out, false); out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = nil // Or Go's is sent.
	}
	w, h := faithfulWriter{v.w, v}, v.w.Header()
	res, err := v.upstreams.fetcher.fetch(ctx, out, func() (net.Conn, error) { return v.dial(ctx) }, func(interim *http.Response) {
		maps.Copy(h, interim.Header)
		w.WriteHeader(interim.StatusCode)
		clear(h)
	})
	if err != nil {
		return err
	}
	defer res.Body.Close()
	dropHopByHop(res.Header)
	if err := v.mendAnswer(res); err != nil {
		return err
	}
	maps.Copy(h, res.Header)
	w.WriteHeader(res.StatusCode)
	buf := buffers.Get()
	defer buffers.Put(buf)
	for streams := comesInPieces(res); err == nil; {
		if streams {
			_ = http.NewResponseController(v.w).Flush()
		}
		var n int
		if n, err = res.Body.Read(buf); n > 0 {
			if _, err := v.w.Write(buf[:n]); err != nil {
				panic(http.ErrAbortHandler)
			}
		}
	}
	if err != io.EOF { //nolint:errorlint // Read gives it bare.
		panic(http.ErrAbortHandler) // Or it would pass for whole.
	}
	for name, values := range res.Trailer {
		h[http.TrailerPrefix+name] = values
	}
	return nil
}

var hopByHop = []string{"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}

func dropHopByHop(h http.Header) {
	for _, line := range h["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHop {
		delete(h, name)
	}
}
