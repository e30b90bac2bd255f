package e2b

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// mountSignedURLs serves the URLs that clients make of E2B_SANDBOX_URL, of which they keep only the origin.
func (d *door) mountSignedURLs(router chi.Router) {
	r := router.With(allowBrowsers)
	d.mountTransfers(r)
	r.Options("/files", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
}

func (d *door) mountTransfers(r chi.Router) {
	r.Get("/files", d.handle(admitTransfer("read"), download))
	r.Head("/files", d.handle(admitTransfer("read"), download))
	r.Post("/files", d.handle(admitTransfer("write"), upload))
}

// transferred returns the file that a download or an upload names.
func (c *call) transferred() (*hutchv1.StatFileRequest, error) {
	query, err := c.query("path", "username", "signature", "signature_expiration")
	return &hutchv1.StatFileRequest{SandboxId: c.sandbox, Path: query.Get("path"), User: cmp.Or(query.Get("username"), c.defaultUser)}, err
}

// signatureError is answered in its few words alone, which E2B's programs may compare.
type signatureError struct {
	error
	words string
}

func (e signatureError) Unwrap() error { return e.error }

func badSignature(words string) error {
	return signatureError{fault.New(fault.Unauthenticated, "%s", words), words}
}

// admitTransfer takes the sandbox's access token, or a signature that was made with it.
func admitTransfer(operation string) handler {
	return func(c *call) error {
		if c.r.Header.Get(accessHeader) != "" {
			return admitAccess(c)
		}
		c.refuse = func(err error) {
			if e, ok := errors.AsType[signatureError](err); ok {
				c.sendRefusal(c.explain(err), map[string]any{"code": http.StatusUnauthorized, "message": e.words})
			} else {
				c.refuseAsJSON(err)
			}
		}
		signed, err := signatureOf(c.r.URL.Query(), operation, time.Now())
		if err != nil {
			return err
		}
		b, err := c.plane.BearerOfSignature(c.ctx, c.r.Header.Get(sandboxHeader), signed)
		if fault.Is(err, fault.Unauthenticated) && fault.From(err).Limit == "" {
			return badSignature("invalid signature")
		} else if err != nil {
			return err
		}
		return c.enter(b)
	}
}

// signatureOf reads a signature, which is the SHA-256 of path:operation:user:token[:expiry].
// Only the path may have a colon. Otherwise one that is signed for reading could be cut anew into another's write.
func signatureOf(query url.Values, operation string, now time.Time) (controlplane.Signed, error) {
	if query.Get("signature") == "" {
		return nil, badSignature("missing signature query parameter")
	}
	text, versioned := strings.CutPrefix(query.Get("signature"), "v1_")
	want, err := base64.RawStdEncoding.DecodeString(strings.ReplaceAll(text, " ", "+")) // Some who pass a URL on unescape it.
	if !versioned || err != nil || len(want) != sha256.Size {
		return nil, badSignature("invalid signature")
	} else if strings.Contains(query.Get("username"), ":") {
		return nil, invalid("a signed URL's username can't have a colon").Because("The signature would fit other paths too.").Remedy("Name the user without a group.")
	}
	expiry := ""
	if query.Has("signature_expiration") {
		seconds, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		if err != nil {
			return nil, badSignature("invalid signature")
		} else if seconds < now.Unix() {
			return nil, badSignature("signature is already expired")
		}
		expiry = ":" + strconv.FormatInt(seconds, 10)
	}
	// The start is hashed once, so that a long path costs a search nothing.
	hash := sha256.New()
	hash.Write([]byte(query.Get("path") + ":" + operation + ":" + query.Get("username") + ":"))
	start, err := hash.(encoding.BinaryMarshaler).MarshalBinary()
	var buf []byte
	return func(token secret.String) bool {
		if hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(start) != nil {
			return false
		}
		buf = append(append(buf[:0], token.Reveal()...), expiry...)
		hash.Write(buf)
		return subtle.ConstantTimeCompare(hash.Sum(buf[:0]), want) == 1
	}, err
}
