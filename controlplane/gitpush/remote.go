package gitpush

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/secret"
)

const service = "git-receive-pack"

// remote makes requests, and explains how they fail. Its errors wrap nothing, since whatever has read the remote's
// answer may quote that, and the answer may have the login.
type remote struct {
	transport http.RoundTripper
	url       *url.URL
	login     secret.String
}

// request returns the body of a good answer, whose type ends with answer. With a body, it is a POST.
func (r *remote) request(ctx context.Context, path string, body io.Reader, answer string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(r.url.String(), "/")+path, body)
	if err != nil {
		return nil, err
	}
	// Some hosts speak the smart protocol only to an agent whose name starts so.
	req.Header.Set("User-Agent", "git/hutch")
	if body != nil {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/x-"+service+"-request")
		req.Header.Set("Accept", "application/x-"+service+"-result")
	}
	if user, password := basic(r.login); user+password != "" {
		req.SetBasicAuth(user, password)
	}
	// Not a client, which would follow redirects.
	res, err := r.transport.RoundTrip(req)
	if err != nil {
		return nil, r.broken(ctx, err)
	}
	contentType, _, _ := mime.ParseMediaType(res.Header.Get("Content-Type"))
	if res.StatusCode == http.StatusOK && contentType == "application/x-"+service+"-"+answer {
		return res.Body, nil
	}
	defer res.Body.Close()
	code := fault.PushRefused
	switch status := res.StatusCode; {
	case status == http.StatusOK:
		return nil, fault.New(code, "%s does not answer as a git repository that speaks smart HTTP", r.url.Host)
	case status/100 == 3:
		return nil, fault.New(code, "%s answered with a redirect, which is not followed", r.url.Host).
			Remedy("Give the repository's present address. It may need to end with .git.")
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		code = fault.RemoteUnavailable
	}
	words, err := io.ReadAll(io.LimitReader(res.Body, maxWords))
	if err != nil { // They may end in the middle of the login.
		words = nil
	}
	return nil, r.said(code, fmt.Sprintf("answered %d %s", res.StatusCode, http.StatusText(res.StatusCode)), string(words))
}

func (r *remote) said(code fault.Code, what, words string) error {
	if words = quote(words, r.login); words != "" {
		what += ": " + words
	}
	return fault.New(code, "%s %s", r.url.Host, what)
}

// broken explains a request or an answer that did not reach its end. Err may be nil.
func (r *remote) broken(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	} else if line, ok := errors.AsType[*pktline.ErrorLine](err); ok {
		return r.said(fault.PushRefused, "refused", line.Text)
	} else if _, ok := errors.AsType[*outbound.Forbidden](err); ok {
		return fault.New(fault.PushRefused, "%s is closed to the org: %s", r.url.Host, outbound.Explain(err))
	}
	return fault.New(fault.RemoteUnavailable, "can't push to %s: %s", r.url.Host, outbound.Explain(err))
}
