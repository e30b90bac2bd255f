package gateway

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// mountContent adds the routes whose bodies are files. They are plain HTTP, so that any client streams them
// without framing or base64.
func (g *gateway) mountContent(r chi.Router) {
	r.Get("/v1/sandboxes/{id}/file", g.download(g.readFile))
	r.Get("/v1/sandboxes/{id}/tree", g.download(g.readTree))
	r.Put("/v1/sandboxes/{id}/file", g.upload(g.writeFile, "mode"))
	r.Put("/v1/sandboxes/{id}/tree", g.upload(g.writeTree))
	r.Get("/v1/workspaces/{id}/file", g.download(g.readRevisionFile, "revision"))
	r.Post("/v1/uploads", g.uploadArchive)
	r.Get("/v1/templates/{id}/archive", g.download(g.exportTemplate))
}

// fileRef reads the query, which may hold path, user and the named extras.
func fileRef(r *http.Request, extras ...string) (controlplane.FileRef, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "the query can't be read: %v", err).Remedy("Percent-encode its values.")
	}
	known := append(extras, "path", "user")
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, fault.New(fault.InvalidArgument, "there is no parameter %.100q", name).Remedy("Use: %s.", strings.Join(known, ", "))
		}
	}
	return &hutchv1.StatFileRequest{SandboxId: chi.URLParam(r, "id"), Path: query.Get("path"), User: query.Get("user")}, nil
}

// body holds its headers back until the first byte, so that an error before that can still be told.
type body struct {
	w       http.ResponseWriter
	header  http.Header
	status  int
	started bool
}

func (b *body) Write(p []byte) (int, error) {
	if !b.started {
		b.started = true
		maps.Copy(b.w.Header(), b.header)
		b.w.WriteHeader(b.status)
	}
	return b.w.Write(p)
}

func (g *gateway) download(read func(*http.Request, controlplane.FileRef, *body) error, extras ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// The console may share this origin, so a guest's file is never to be rendered.
		out := &body{w: w, status: http.StatusOK, header: http.Header{
			"Content-Type": {"application/octet-stream"}, "Content-Disposition": {"attachment"},
			"X-Content-Type-Options": {"nosniff"}, "Cache-Control": {"no-store"},
		}}
		file, err := fileRef(r, extras...)
		if err == nil {
			err = read(r, file, out)
		}
		switch {
		case err == nil:
			_, _ = out.Write(nil)
		case out.started:
			// Cutting the connection is the only way left to say that the body is not whole.
			_ = g.public(r.Context(), err)
			panic(http.ErrAbortHandler)
		default:
			g.refuse(w, r, err)
		}
	}
}

func (g *gateway) readFile(r *http.Request, file controlplane.FileRef, out *body) error {
	asked, err := controlplane.ParseRange(r.Header.Get("Range"))
	if err != nil {
		return err
	}
	return g.plane.ReadFile(r.Context(), actor(r.Context()), file, asked, func(info *hutchv1.FileInfo, span controlplane.Span) io.Writer {
		out.header.Set("Accept-Ranges", "bytes")
		out.header.Set("ETag", fmt.Sprintf(`"%x-%x"`, info.Size, info.ModifiedAt.AsTime().UnixNano()))
		out.header.Set("Content-Length", strconv.FormatInt(span.Length, 10))
		if asked != nil {
			out.status = http.StatusPartialContent
			out.header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", span.Offset, span.Offset+span.Length-1, info.Size))
		}
		return out
	})
}

func (g *gateway) readRevisionFile(r *http.Request, file controlplane.FileRef, out *body) error {
	return g.plane.ReadRevisionFile(r.Context(), actor(r.Context()), chi.URLParam(r, "id"), r.URL.Query().Get("revision"), file.GetPath(), func(size int64) io.Writer {
		out.header.Set("Content-Length", strconv.FormatInt(size, 10))
		return out
	})
}

func (g *gateway) readTree(r *http.Request, dir controlplane.FileRef, out *body) error {
	out.header.Set("Content-Type", "application/x-tar")
	return g.plane.ReadTree(r.Context(), actor(r.Context()), dir, func(*hutchv1.FileInfo, controlplane.Span) io.Writer { return out })
}

func (g *gateway) upload(write func(*http.Request, controlplane.FileRef) (*hutchv1.FileInfo, error), extras ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		file, err := fileRef(r, extras...)
		if encoding := r.Header.Get("Content-Encoding"); err == nil && encoding != "" && encoding != "identity" {
			err = fault.New(fault.InvalidArgument, "the Content-Encoding %.100q is not supported", encoding).Remedy("Send the bytes as they are.")
		}
		var info *hutchv1.FileInfo
		if err == nil {
			info, err = write(r, file)
		}
		g.answer(w, r, info, err)
	}
}

func (g *gateway) answer(w http.ResponseWriter, r *http.Request, message proto.Message, err error) {
	if err != nil {
		g.refuse(w, r, err)
		return
	}
	encoded, _ := jsonCodec("json").Marshal(message)
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encoded)
}

func (g *gateway) writeFile(r *http.Request, file controlplane.FileRef) (*hutchv1.FileInfo, error) {
	var mode *uint32
	if text := r.URL.Query().Get("mode"); text != "" {
		bits, err := strconv.ParseUint(text, 8, 12)
		if err != nil {
			return nil, fault.New(fault.InvalidArgument, "mode %.30q is not an octal number up to 7777", text).Remedy("Write it as chmod takes it: 644.")
		}
		mode = new(uint32(bits))
	}
	return g.plane.WriteFile(r.Context(), actor(r.Context()), file, mode, r.Body)
}

func (g *gateway) writeTree(r *http.Request, dir controlplane.FileRef) (*hutchv1.FileInfo, error) {
	return g.plane.WriteTree(r.Context(), actor(r.Context()), dir, r.Body)
}
