package console

import (
	"net/http"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
	"hutch.dev/hutch/web"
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

func entry(v *visit) web.Entry {
	return web.Entry{Email: v.PostFormValue("email"), SetupToken: v.FormValue("token")}
}

func (c *console) signUpForm(v *visit) error {
	v.render(web.SignUp(v.frame, entry(v)))
	return nil
}

func (c *console) signInForm(v *visit) error {
	v.render(web.SignIn(v.frame, entry(v)))
	return nil
}

func (c *console) signUp(v *visit) error {
	form := entry(v)
	session, err := c.Plane.SignUp(v.Context(), form.Email, secret.New(v.PostFormValue("password")), secret.New(form.SetupToken))
	if err != nil {
		c.fail(v, err)
		return c.signUpForm(v)
	}
	return c.enter(v, session, "/keys")
}

func (c *console) signIn(v *visit) error {
	session, err := c.Plane.SignIn(v.Context(), entry(v).Email, secret.New(v.PostFormValue("password")))
	if err != nil {
		c.fail(v, err)
		return c.signInForm(v)
	}
	return c.enter(v, session, "/sandboxes")
}

func (c *console) enter(v *visit, session secret.String, path string) error {
	http.SetCookie(v.w, c.cookie(session.Reveal(), int(controlplane.SessionLifetime.Seconds())))
	return v.redirect(path)
}

func (c *console) signOut(v *visit) error {
	if err := c.Plane.SignOut(v.Context(), v.who); err != nil {
		return err
	}
	http.SetCookie(v.w, c.cookie("", -1))
	return v.redirect("/signin")
}
