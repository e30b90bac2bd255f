package preview

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// An HTTP/1 request whose body is left unread ends its connection. net/http would otherwise wait for the rest for as long as the
// client likes, uncounted, or after an early answer of the app's take it for the next request.

// bodyPatience is how long such a client may go on sending, so that it gets its answer before a reset.
const bodyPatience = 2 * time.Second

type watchedBody struct {
	io.ReadCloser
	ended *atomic.Bool
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.ended.Store(true)
	}
	return n, err
}

func (v *visit) unread() bool {
	return v.in.ProtoMajor == 1 && v.in.ContentLength != 0 && !v.bodyEnded.Load()
}

// closeIfUnread comes before an answer's head.
func (v *visit) closeIfUnread() {
	if v.unread() {
		v.w.Header().Set("Connection", "close")
	} else {
		delete(v.w.Header(), "Connection")
	}
}

// stopWaiting comes after the answer.
func (v *visit) stopWaiting() {
	if v.unread() {
		// A transport's read is ended and awaited here. If net/http did that, it would lift the deadline.
		control := http.NewResponseController(v.w)
		_ = control.SetReadDeadline(time.Now())
		_, _ = v.in.Body.Read(nil)
		_ = control.SetReadDeadline(time.Now().Add(bodyPatience))
	}
}
