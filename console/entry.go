package console

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/secret"
	"hutch.dev/hutch/web"
)

func (c *console) mountEntry(router chi.Router) {
	router.Get("/signup", c.page("Sign up", c.signUpForm))
	router.Post("/signup", c.page("Sign up", c.signUp))
	router.Get("/signin", c.page("Sign in", c.signInForm))
	router.Post("/signin", c.page("Sign in", c.signIn))
	router.Post("/signout", c.page("Sign out", c.signedIn(c.signOut)))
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
