package sink

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
)

const (
	// Patience bounds one request, with its answer.
	Patience = 20 * time.Second
	// The wait after a failure doubles from the first of these to the second. A receiver can ask for the third.
	firstWait, longestWait, longestAsked = time.Second, 5 * time.Minute, time.Hour
)

// Failure is why an attempt failed. Its text has no credential, and none of the receiver's own words.
type Failure struct {
	why string
	// TooBig means that a smaller message may pass.
	TooBig bool
	// retryAfter is what the receiver asked for.
	retryAfter time.Duration
	// Private is for the operator's log, if there is more to tell.
	Private error
}

// Fail returns a failure that is not a receiver's.
func Fail(why string, private error) *Failure { return &Failure{why: why, Private: private} }

func (f *Failure) Error() string { return f.why }

// Wait returns how long to wait when this is the last of so many failures in a row.
func (f *Failure) Wait(failures int) time.Duration {
	wait := min(firstWait<<min(failures-1, 16), longestWait)
	return max(wait/2+rand.N(wait/2), f.retryAfter) //nolint:gosec // Jitter.
}

// NewClient returns one that follows no redirect, uses no proxy of the environment's, and bounds every answer.
func NewClient(dial func(ctx context.Context, network, address string) (net.Conn, error), roots *x509.CertPool) *http.Client {
	return &http.Client{
		Timeout: Patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: bounded{&http.Transport{
			DialContext: dial, TLSClientConfig: &tls.Config{RootCAs: roots}, TLSHandshakeTimeout: Patience,
			DisableCompression: true, MaxResponseHeaderBytes: limits.HTTPHeader,
		}},
	}
}

type bounded struct{ *http.Transport }

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := b.Transport.RoundTrip(req)
	if err == nil {
		res.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(res.Body, limits.SinkAnswer), res.Body}
	}
	return res, err
}

// post succeeds on a 2xx, unless judge objects. That may also say more about a refusal.
func (s *Sink) post(ctx context.Context, m Message, header http.Header, body []byte, judge func(answer []byte) (problem string)) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL.Reveal(), bytes.NewReader(body))
	if err != nil {
		return &Failure{why: "its URL is not one"}
	}
	req.Header = header
	req.Header.Set("User-Agent", "Hutch")
	res, err := s.Client.Do(req)
	if err != nil {
		return unreached(err)
	}
	defer res.Body.Close()
	problem := ""
	if answer, _ := io.ReadAll(res.Body); judge != nil {
		problem = judge(answer)
	}
	if res.StatusCode/100 == 2 && problem == "" {
		return nil
	}
	return refused(m, res, problem)
}

// unreached drops err, which quotes the URL.
func unreached(err error) *Failure {
	return &Failure{why: "it can't be reached: " + outbound.Explain(err)}
}

func refused(m Message, res *http.Response, problem string) *Failure {
	f := &Failure{why: fmt.Sprint("it answered ", res.StatusCode), TooBig: res.StatusCode == http.StatusRequestEntityTooLarge && m.Size() >= leastRefusal}
	if res.StatusCode/100 == 3 {
		f.why += ", and redirects are not followed"
	} else if problem != "" {
		f.why += ": " + problem
	}
	asked := res.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(asked, 10, 32); err == nil {
		f.retryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(asked); err == nil {
		f.retryAfter = time.Until(at)
	}
	f.retryAfter = min(f.retryAfter, longestAsked)
	return f
}
