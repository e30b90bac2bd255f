package e2b

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type writtenFile struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// fileUpload is a request that writes files. Each is an action of its own.
type fileUpload struct {
	*call
	named    *hutchv1.StatFileRequest
	metadata map[string]string
	written  []writtenFile
	// skipped is how much has been read since the last file.
	skipped atomic.Int64
	inFile  atomic.Bool

	// mu guards the two below from the goroutine that sends the body on, which may outlast the call.
	mu   sync.Mutex
	over bool
	// unreadable is what was wrong with the body.
	unreadable error
}

func upload(c *call) (err error) {
	u := &fileUpload{call: c, metadata: map[string]string{}}
	if u.named, err = c.transferred(); err != nil {
		return err
	}
	for name, values := range c.r.Header {
		if key, ok := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); ok {
			u.metadata[key] = values[0]
		}
	}
	err = u.writeAll()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.over = true; err == nil {
		return c.reply(http.StatusOK, u.written)
	} else if u.unreadable != nil {
		return invalid("the upload can't be read: %.300v", u.unreadable).Because("It broke off, or is not what its headers say.")
	}
	return err
}

func (u *fileUpload) writeAll() (err error) {
	var body io.Reader = readFunc(u.readBody)
	switch coding := u.r.Header.Get("Content-Encoding"); strings.ToLower(coding) {
	case "", "identity":
	case "gzip":
		if body, err = gzip.NewReader(body); err != nil {
			return u.note(err)
		}
	default:
		return invalid("the Content-Encoding %.100q is not supported", coding).Remedy("Use gzip, or none.")
	}
	switch kind, about, _ := mime.ParseMediaType(u.r.Header.Get("Content-Type")); kind {
	case "application/octet-stream":
		return u.write(u.named.Path, body)
	case "multipart/form-data":
		return u.writeForm(multipart.NewReader(u.sparing(body), about["boundary"]))
	default:
		return invalid("an upload can't have the content type %.100q", kind).Remedy("Send application/octet-stream, or multipart/form-data.")
	}
}

// sparing bounds what is read of a form between its files, as no action covers that.
func (u *fileUpload) sparing(body io.Reader) io.Reader {
	return readFunc(func(p []byte) (int, error) {
		n, err := body.Read(p)
		if !u.inFile.Load() && u.skipped.Add(int64(n)) > limits.FormFields {
			return 0, fmt.Errorf("over %d bytes of the form are no file's", limits.FormFields)
		}
		return n, err
	})
}

// writeForm writes the parts that are named "file". A path in the query, which a signature covers, is the only one then.
func (u *fileUpload) writeForm(form *multipart.Reader) error {
	for range limits.FormParts + 1 {
		part, err := form.NextPart()
		switch {
		case err == io.EOF && len(u.written) == 0:
			return invalid(`the form has no part that is named "file"`)
		case err == io.EOF:
			return nil
		case err != nil:
			return u.note(err)
		case part.FormName() != "file":
			continue
		case len(u.written) > 0 && u.named.Path != "":
			return invalid("the form has more than one file for one path").Because("The first has been written.").Remedy("Leave the path out of the URL, and give it as each file's name.")
		}
		// Part.FileName would drop the directories.
		_, about, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if err := u.write(cmp.Or(u.named.Path, about["filename"]), part); err != nil {
			return err
		} else if u.who, err = u.plane.Renew(u.ctx, u.who); err != nil {
			return err
		}
	}
	return fault.New(fault.LimitExceeded, "the form has over %d parts", limits.FormParts).Because("Those before have been written.").Remedy("Send the rest in another.")
}

func (u *fileUpload) write(name string, content io.Reader) error {
	file := &hutchv1.StatFileRequest{SandboxId: u.sandbox, Path: name, User: u.named.User}
	u.skipped.Store(0)
	u.inFile.Store(true)
	defer u.inFile.Store(false)
	entry, err := u.plane.WriteEntry(u.step(file), u.who, file, u.metadata, readFunc(func(p []byte) (int, error) {
		n, err := content.Read(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = u.note(err)
		}
		return n, err
	}))
	if err == nil {
		u.written = append(u.written, writtenFile{path.Base(entry.Path), entry.Path, "file", entry.Details.Metadata})
	}
	return err
}

// note keeps an error of the body's, which would else pass for the sandbox's.
func (u *fileUpload) note(err error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unreadable = cmp.Or(u.unreadable, err)
	return err
}

// readBody gives up on a sender that has stalled, as clients put no timeout on a stream.
func (u *fileUpload) readBody(p []byte) (int, error) {
	if !u.readBy(time.Now().Add(limits.UploadSilence)) {
		return 0, io.ErrClosedPipe
	}
	defer u.readBy(time.Time{})
	return u.r.Body.Read(p)
}

// readBy reports whether the call still goes on.
func (u *fileUpload) readBy(deadline time.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.over {
		_ = http.NewResponseController(u.w).SetReadDeadline(deadline)
	}
	return !u.over
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }
