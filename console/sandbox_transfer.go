package console

import (
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func (v *visit) file() *hutchv1.StatFileRequest {
	return &hutchv1.StatFileRequest{SandboxId: v.sandboxID(), Path: v.FormValue("path")}
}

// guestFile sends a guest's bytes so that no browser shows or runs them. It holds its headers back until the first byte.
type guestFile struct {
	w       http.ResponseWriter
	name    string
	length  string
	started bool
}

func (a *guestFile) Write(p []byte) (int, error) {
	if header := a.w.Header(); !a.started {
		a.started = true
		// A character that reorders text could disguise the extension.
		name := strings.Map(func(r rune) rune {
			if !unicode.IsPrint(r) || r == '/' || r == '\\' {
				return '_'
			}
			return r
		}, a.name)
		header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		if a.length != "" {
			header.Set("Content-Length", a.length)
		}
	}
	return a.w.Write(p)
}

// downloadFile sends a file, or with "tree" a directory as a tar archive. With "exists", it only says whether there is one.
func (c *console) downloadFile(v *visit) (err error) {
	file, ctx := v.file(), controlplane.WithoutWaking(v.Context())
	out := &guestFile{w: v.w, name: path.Base(file.Path)}
	switch {
	case v.Form.Has("exists"):
		if _, err = c.Plane.StatFile(ctx, v.who, file); err == nil {
			v.w.WriteHeader(http.StatusNoContent)
		}
		return err
	case v.Form.Has("tree"):
		out.name += ".tar"
		err = c.Plane.ReadTree(ctx, v.who, file, func(*hutchv1.FileInfo, controlplane.Span) io.Writer { return out })
	default:
		err = c.Plane.ReadFile(ctx, v.who, file, nil, func(_ *hutchv1.FileInfo, span controlplane.Span) io.Writer {
			out.length = strconv.FormatInt(span.Length, 10)
			return out
		})
	}
	if err != nil && out.started {
		panic(http.ErrAbortHandler) // The only way left to say that the file is not whole.
	} else if err == nil {
		_, _ = out.Write(nil)
	}
	return err
}

// drainTime is how long the rest of a refused upload is read. A browser shows no answer until it has sent it all.
const drainTime = 10 * time.Second

// uploadFile streams the body into a file. Only the sandbox's disk bounds it.
func (c *console) uploadFile(v *visit) error {
	_, err := c.Plane.WriteFile(v.Context(), v.who, v.file(), nil, v.Body)
	if err == nil {
		v.w.WriteHeader(http.StatusNoContent)
	} else if !fault.Is(err, fault.Unauthenticated) && http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(drainTime)) == nil {
		_, _ = io.Copy(io.Discard, v.Body)
	}
	return err
}
