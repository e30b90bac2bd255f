package gateway

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// stall is how long an upload may send nothing. It holds one of its org's few turns.
const stall = time.Minute

func (g *gateway) uploadArchive(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength > limits.ImageBytes {
		g.refuse(w, r, fault.New(fault.LimitExceeded, "the upload is %d bytes; the limit is %d", r.ContentLength, limits.ImageBytes))
		return
	}
	upload, err := g.plane.Upload(r.Context(), actor(r.Context()), &steadyBody{Reader: r.Body, control: http.NewResponseController(w)})
	g.answer(w, r, upload, err)
}

type steadyBody struct {
	io.Reader
	control *http.ResponseController
}

func (b *steadyBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(stall))
	n, err := b.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		_ = b.control.SetReadDeadline(time.Time{})
	} else if err != nil {
		err = fault.New(fault.Canceled, "the upload broke off")
	}
	return n, err
}

func (g *gateway) exportTemplate(r *http.Request, _ controlplane.FileRef, out *body) error {
	out.header.Set("Content-Type", "application/x-tar")
	template, _ := url.PathUnescape(chi.URLParam(r, "id"))
	return g.plane.ExportTemplate(r.Context(), actor(r.Context()), template, out)
}
