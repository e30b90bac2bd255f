package gitpush

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

type advertises []byte

func (a advertises) RoundTrip(*http.Request) (*http.Response, error) {
	header := http.Header{"Content-Type": {"application/x-" + service + "-advertisement"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(bytes.NewReader(a))}, nil
}

func FuzzRemote(f *testing.F) {
	const login = "hunter2hunter2"
	f.Add([]byte("001f# service=git-receive-pack\n0000004b"+strings.Repeat("1", 40)+" refs/heads/main\x00report-status\n0000"), false)
	f.Add([]byte("000eunpack ok\n0017ok refs/heads/main\n0000"), false)
	f.Add([]byte("0013\x03"+login+"0000"), true)
	f.Fuzz(func(t *testing.T, answer []byte, banded bool) {
		r := &remote{transport: advertises(answer), url: &url.URL{Scheme: "https", Host: "git.example"}, login: secret.New(login)}
		_, discovering := r.discover(t.Context(), "main")
		reporting := r.readReport(t.Context(), bytes.NewReader(answer), "main", banded)
		if reporting == nil && !banded && !bytes.Contains(answer, []byte("ok refs/heads/main")) {
			t.Fatal("a push counts that the remote has not confirmed")
		}
		for _, err := range []error{discovering, reporting} {
			if err != nil && (fault.From(err).Code == fault.Internal || strings.Contains(fmt.Sprint(*fault.From(err)), login)) {
				t.Fatal(fmt.Sprint(*fault.From(err)))
			}
		}
	})
}
