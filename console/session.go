package console

import (
	"net/http"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

func (c *console) cookie(value string, maxAge int) *http.Cookie {
	name := "hutch_session"
	if c.secure() {
		name = "__Host-" + name
	}
	//nolint:gosec // Secure would lock everyone out of an installation without TLS.
	return &http.Cookie{Name: name, Value: value, MaxAge: maxAge, Path: "/", Secure: c.secure(), HttpOnly: true, SameSite: http.SameSiteLaxMode}
}

// signedIn sends a visitor without a session to sign in.
func (c *console) signedIn(handle func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		var session secret.String
		if cookie, err := v.Cookie(c.cookie("", 0).Name); err == nil {
			session = secret.New(cookie.Value)
		}
		var err error
		if v.who, err = c.Plane.Authenticate(v.Context(), session, controlplane.KindSession); fault.Is(err, fault.Unauthenticated) {
			return v.redirect("/signin")
		} else if err != nil {
			return err
		}
		v.frame.Who = v.who.Describe()
		return handle(v)
	}
}
