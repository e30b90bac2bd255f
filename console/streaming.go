package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/a-h/templ"
)

// heldFile is a download that holds its headers back until the first byte, so that an error before that can still be a page.
type heldFile struct {
	w          http.ResponseWriter
	name, kind string
	started    bool
}

func (f *heldFile) Write(p []byte) (int, error) {
	if !f.started {
		f.started = true
		f.w.Header().Set("Content-Type", f.kind)
		f.w.Header().Set("Content-Disposition", `attachment; filename="`+f.name+`"`)
	}
	return f.w.Write(p)
}

// finish takes the error of what wrote the file.
func (f *heldFile) finish(err error) error {
	if err == nil {
		_, err = f.Write(nil)
	} else if f.started {
		// Cutting the connection is the only way left to say that the file is not whole.
		panic(http.ErrAbortHandler)
	}
	return err
}

const eventStream = "text/event-stream"

// eventWriter sends parts of a page as server-sent events.
type eventWriter struct {
	*visit
	started bool
}

// send takes the id that the browser gives back if it has to connect again.
func (e *eventWriter) send(id int64, part templ.Component) error {
	var html strings.Builder
	if err := part.Render(e.Context(), &html); err != nil {
		return err
	}
	e.started = true
	e.w.Header().Set("Content-Type", eventStream)
	data, _ := json.Marshal(html.String())
	fmt.Fprintf(e.w, "id: %d\ndata: %s\n\n", id, data)
	return http.NewResponseController(e.w).Flush()
}

func (e *eventWriter) finish(err error) error {
	if e.started {
		return nil // The browser connects again.
	}
	return err
}
