package e2b

import (
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"time"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

func (d *door) mountVolumeContent(r chi.Router) {
	const content = "/volumecontent/{id}"
	r.Get(content+"/path", d.inVolume(statInVolume))
	r.Patch(content+"/path", d.inVolume(changeInVolume))
	r.Delete(content+"/path", d.inVolume(removeInVolume))
	r.Get(content+"/dir", d.inVolume(listInVolume, "depth"))
	r.Post(content+"/dir", d.inVolume(makeDirInVolume, "uid", "gid", "mode", "force"))
	r.Get(content+"/file", d.inVolume(readInVolume))
	r.Put(content+"/file", d.inVolume(writeInVolume, "uid", "gid", "mode", "force"))
}

// inVolume serves a route of a volume's files, which takes its token, a path and the given options.
func (d *door) inVolume(serve func(*call, controlplane.VolumePath, url.Values) error, options ...string) http.HandlerFunc {
	known := append(options, "path")
	admit := func(c *call) (err error) {
		c.who, err = c.plane.BearerOfVolumePass(c.ctx, secret.New(bearer(c.r)), c.param("id"))
		return err
	}
	return d.handle(admit, func(c *call) error {
		query, err := c.query(known...)
		if err != nil {
			return err
		}
		err = serve(c, controlplane.VolumePath{VolumeID: c.param("id"), Path: query.Get("path")}, query)
		// A client takes any 404 to say that the path is absent.
		if err != nil && fault.From(err).Code.Describe().Status == "not_found" && !fault.Is(err, fault.FileNotFound) && !fault.Is(err, fault.VolumeNotFound) {
			return withStatus(http.StatusServiceUnavailable, err)
		}
		return err
	})
}

type volumeEntry struct {
	Name   string    `json:"name"`
	Type   string    `json:"type"`
	Path   string    `json:"path"`
	Size   int64     `json:"size"`
	Mode   uint32    `json:"mode"`
	UID    uint32    `json:"uid"`
	GID    uint32    `json:"gid"`
	Atime  time.Time `json:"atime"`
	Mtime  time.Time `json:"mtime"`
	Ctime  time.Time `json:"ctime"`
	Target string    `json:"target,omitempty"`
}

func volumeEntryOf(f *controlplane.VolumeEntry) volumeEntry {
	at := func(nanoseconds int64) time.Time { return time.Unix(0, nanoseconds).UTC().Truncate(time.Microsecond) }
	e := volumeEntry{path.Base(f.Path), f.Type, f.Path, f.Size, f.Mode, f.UID, f.GID, at(f.AccessedAt), at(f.ModifiedAt), at(f.ChangedAt), f.Target}
	if f.Type != "file" && f.Type != "directory" && f.Type != "symlink" {
		e.Type = "unknown"
	}
	return e
}

// replyVolumeEntry returns what answers with a call's entry, unless the call has failed.
func (c *call) replyVolumeEntry(status int) func(*controlplane.VolumeEntry, error) error {
	return func(f *controlplane.VolumeEntry, err error) error {
		if err != nil {
			return err
		}
		return c.reply(status, volumeEntryOf(f))
	}
}

// newFileOptions reads a new file's rights, and force, which is usual if it is absent.
func newFileOptions(query url.Values, usual bool) (r controlplane.Rights, force bool, err error) {
	for name, into := range map[string]**uint32{"uid": &r.UID, "gid": &r.GID, "mode": &r.Mode} {
		if n, err := number(query, name, 32); err != nil {
			return r, false, err
		} else if query.Has(name) {
			*into = new(uint32(n))
		}
	}
	if !query.Has("force") {
		return r, usual, nil
	} else if force, err = strconv.ParseBool(query.Get("force")); err != nil {
		return r, false, invalid("force is %.30q", query.Get("force")).Remedy("Use true or false.")
	}
	return r, force, nil
}

func statInVolume(c *call, at controlplane.VolumePath, _ url.Values) error {
	return c.replyVolumeEntry(http.StatusOK)(c.plane.StatInVolume(c.step(nil), c.who, at))
}

func changeInVolume(c *call, at controlplane.VolumePath, _ url.Values) error {
	var asked controlplane.Rights
	if err := c.read(&asked); err != nil {
		return err
	}
	return c.replyVolumeEntry(http.StatusOK)(c.plane.ChangeInVolume(c.step(nil), c.who, at, asked))
}

func removeInVolume(c *call, at controlplane.VolumePath, _ url.Values) error {
	if err := c.plane.RemoveInVolume(c.step(nil), c.who, at); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}

func listInVolume(c *call, at controlplane.VolumePath, query url.Values) error {
	depth, err := number(query, "depth", 32)
	if err != nil {
		return err
	} else if !query.Has("depth") {
		depth = 1
	}
	files, err := c.plane.ListInVolume(c.step(nil), c.who, at, int32(depth))
	if err != nil {
		return err
	}
	items := make([]volumeEntry, len(files))
	for i := range files {
		items[i] = volumeEntryOf(&files[i])
	}
	return c.reply(http.StatusOK, items)
}

func makeDirInVolume(c *call, at controlplane.VolumePath, query url.Values) error {
	rights, force, err := newFileOptions(query, false)
	if err != nil {
		return err
	}
	return c.replyVolumeEntry(http.StatusCreated)(c.plane.MakeDirInVolume(c.step(nil), c.who, at, rights, force))
}

// writeInVolume replaces a file unless it is told not to, as the clients promise that of a plain write.
func writeInVolume(c *call, at controlplane.VolumePath, query url.Values) error {
	rights, force, err := newFileOptions(query, true)
	if err != nil {
		return err
	} else if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return unsupported("Content-Encoding")
	}
	u := &fileUpload{call: c}
	entry, err := c.plane.WriteInVolume(c.step(nil), c.who, at, rights, force, readFunc(u.readBody))
	u.mu.Lock()
	defer u.mu.Unlock()
	u.over = true
	return c.replyVolumeEntry(http.StatusCreated)(entry, err)
}

func readInVolume(c *call, at controlplane.VolumePath, _ url.Values) error {
	return c.plane.ReadInVolume(c.step(nil), c.who, at, func(f *controlplane.VolumeEntry) io.Writer {
		h := c.w.Header()
		h.Set("Content-Type", "application/octet-stream")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Content-Length", strconv.FormatInt(f.Size, 10))
		c.w.WriteHeader(http.StatusOK)
		// The client learns of a failure from a body that is too short.
		c.refuse = func(err error) { c.explain(err) }
		return steadyWriter{c.w}
	})
}

// steadyWriter gives up on a receiver that has stalled, as a context's end frees no write.
type steadyWriter struct{ http.ResponseWriter }

func (w steadyWriter) Write(p []byte) (int, error) {
	control := http.NewResponseController(w.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(limits.UploadSilence))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	return w.ResponseWriter.Write(p)
}
