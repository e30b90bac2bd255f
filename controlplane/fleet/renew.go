package fleet

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pki"
)

// Renew has a node make a new key, gives it a certificate for that, and returns its generation. Has is what the database
// says of the node. Its present certificate may have expired, but must be its latest, so a copy of an earlier key is of no use.
func (f *Fleet) Renew(ctx context.Context, ca pki.Identity, has pki.Claims, advertised bool, expires time.Time) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*statusPatience)
	defer cancel()
	var generation atomic.Int64
	config := f.identity.ClientConfig(has.Name)
	config.InsecureSkipVerify = true // VerifyNode checks all but the date.
	config.VerifyConnection = func(state tls.ConnectionState) error {
		var chain pki.Chain
		for _, cert := range state.PeerCertificates {
			chain = append(chain, cert.Raw)
		}
		claims, err := Recognize(chain, ca, has.Enrolment, has.Generation)
		if err == nil && claims.Name != has.Name {
			err = fmt.Errorf("node %s answers there", claims.Name)
		}
		generation.Store(claims.Generation)
		return err
	}
	transport := &http.Transport{TLSClientConfig: config, DialContext: dialer(has.Address, advertised).DialContext, DisableCompression: true}
	defer transport.CloseIdleConnections()
	call := func(method, route string, body []byte) ([]byte, error) {
		req, err := http.NewRequestWithContext(ctx, method, "https://"+has.Address+route, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		res, err := transport.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		defer res.Body.Close()
		if body, err = io.ReadAll(io.LimitReader(res.Body, limits.JoinMessage)); err == nil && res.StatusCode != http.StatusOK {
			err = fmt.Errorf("it answered %d: %.200q", res.StatusCode, body)
		}
		return body, err
	}

	var next joining.NextKey
	offer, err := call(http.MethodPost, joining.KeyRoute, nil)
	if err != nil {
		return 0, err
	} else if json.Unmarshal(offer, &next) != nil || len(next.Key) != ed25519.PublicKeySize {
		return 0, errors.New("it offered no key")
	}
	claims := has
	claims.Generation = generation.Load() + 1
	chain, err := ca.Certify(next.Key, claims, expires)
	if err != nil {
		return 0, err
	}
	answer, _ := json.Marshal(joining.Answer{Certificates: chain})
	_, err = call(http.MethodPut, joining.CertificateRoute, answer)
	return claims.Generation, err
}

// Recognize returns what a certificate claims if it is an enrolment's, of that generation or a later one, however old it is.
func Recognize(chain pki.Chain, ca pki.Identity, enrolment string, generation int64) (pki.Claims, error) {
	leaf, err := chain.VerifyNode(ca.Authority())
	if err != nil {
		return pki.Claims{}, err
	}
	claims := pki.ClaimsOf(leaf)
	if err = checkEnrolment(claims, enrolment); err == nil && claims.Generation < generation {
		err = errors.New("its certificate has been replaced by a later one")
	}
	return claims, err
}
