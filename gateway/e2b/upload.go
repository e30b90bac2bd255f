package e2b

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func upload(c *call) error {
	query, err := c.query("path", "username")
	if err != nil {
		return err
	}
	written := []map[string]string{}
	write := func(name string, content io.Reader) error {
		file := &hutchv1.StatFileRequest{SandboxId: c.sandbox, Path: cmp.Or(query.Get("path"), name), User: cmp.Or(query.Get("username"), c.defaultUser)}
		info, err := c.plane.WriteFile(c.step(file), c.who, file, nil, content)
		written = append(written, map[string]string{"name": info.GetName(), "path": info.GetPath(), "type": "file"})
		return err
	}
	parts, err := c.r.MultipartReader()
	if err != nil {
		if err := write("", c.r.Body); err != nil {
			return err
		}
		return c.reply(http.StatusOK, written)
	}
	for {
		part, err := parts.NextRawPart()
		if errors.Is(err, io.EOF) {
			return c.reply(http.StatusOK, written)
		} else if err != nil {
			return invalid("the form can't be read: %.300v", err)
		}
		_, about, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if err := write(about["filename"], part); err != nil {
			return err
		}
	}
}
