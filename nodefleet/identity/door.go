package identity

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const doorPatience = 30 * time.Second

// Door is the gateway at which a node joins.
type Door struct {
	url     *url.URL
	network *outbound.Network
}

// ParseURL returns a join URL, which is https unless it is on loopback.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("it is not of the form https://HOST")
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !ip.IsLoopback() && !strings.EqualFold(u.Hostname(), "localhost") {
		return nil, fmt.Errorf("%s is plain HTTP, which is only for loopback: use https://, with --extra-ca if its CA is your own", u)
	}
	return u, nil
}

// NewDoor takes what ParseURL returned.
func NewDoor(u *url.URL, network *outbound.Network) Door { return Door{u, network} }

// Unreached is the error of a request that may fare better later.
type Unreached struct{ error }

func (u Unreached) Unwrap() error { return u.error }

func (d Door) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if d.url.Scheme == "https" {
		return d.network.DialOwn(ctx, network, address)
	}
	// No resolver decides where plain HTTP goes.
	return new(net.Dialer).DialContext(ctx, network, strings.Replace(strings.ToLower(address), "localhost", "127.0.0.1", 1))
}

// LocalAddress returns this host's address on the way to the door.
func (d Door) LocalAddress(ctx context.Context) (string, error) {
	conn, err := d.dial(ctx, "tcp", net.JoinHostPort(d.url.Hostname(), cmp.Or(d.url.Port(), map[string]string{"http": "80", "https": "443"}[d.url.Scheme])))
	if err != nil {
		return "", Unreached{err}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.TCPAddr).IP.String(), nil
}

// Send follows no redirect.
func (d Door) Send(ctx context.Context, request []byte) (answer joining.Answer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, doorPatience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url.JoinPath(joining.Route).String(), bytes.NewReader(request))
	if err != nil {
		return answer, err
	}
	req.Header.Set("Content-Type", "application/json")
	transport := &http.Transport{
		DialContext: d.dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: d.network.Roots()},
	}
	res, err := transport.RoundTrip(req)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return answer, fmt.Errorf("%w: if the CA of %s is your own, give it with --extra-ca", err, d.url.Host)
	} else if err != nil && strings.Contains(err.Error(), "protocol version") {
		return answer, fmt.Errorf("%s doesn't speak TLS 1.3: %w", d.url.Host, err)
	} else if err != nil {
		return answer, Unreached{err}
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, limits.JoinMessage))
	if err != nil {
		return answer, Unreached{err}
	} else if res.StatusCode == http.StatusOK && json.Unmarshal(body, &answer) == nil {
		return answer, nil
	}
	err = fmt.Errorf("%s answered %d, and not as Hutch does: is it the installation's public URL?", d.url.Host, res.StatusCode)
	if refusal := refusalIn(body); refusal != nil {
		err = refusal
	}
	// That includes a replica of an older Hutch, which has no such route.
	if res.StatusCode >= http.StatusInternalServerError || res.StatusCode == http.StatusTooManyRequests {
		return answer, Unreached{err}
	}
	return answer, err
}

// refusalIn returns the error that a body has in Connect's form, or nil.
func refusalIn(body []byte) error {
	var wire struct{ Details []struct{ Value string } }
	var info hutchv1.ErrorInfo
	if json.Unmarshal(body, &wire) != nil || len(wire.Details) == 0 {
		return nil
	} else if detail, err := base64.RawStdEncoding.DecodeString(wire.Details[0].Value); err != nil || proto.Unmarshal(detail, &info) != nil {
		return nil
	}
	return &fault.Error{Code: fault.Code(info.Code), Message: info.Message, Cause: info.Cause, Remediation: info.Remediation}
}
