package e2b

import (
	"cmp"
	"io"
	"net/http"
	"strconv"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func download(c *call) error {
	query, err := c.query("path", "username")
	if err != nil {
		return err
	}
	file := &hutchv1.StatFileRequest{SandboxId: c.sandbox, Path: query.Get("path"), User: cmp.Or(query.Get("username"), c.defaultUser)}
	return c.plane.ReadFile(c.step(file), c.who, file, nil, func(_ *hutchv1.FileInfo, span controlplane.Span) io.Writer {
		c.w.Header().Set("Content-Type", "application/octet-stream")
		c.w.Header().Set("X-Content-Type-Options", "nosniff")
		c.w.Header().Set("Content-Length", strconv.FormatInt(span.Length, 10))
		c.refuse = func(error) { panic(http.ErrAbortHandler) }
		return c.w
	})
}
