package web

import (
	"fmt"
	"net/url"

	"hutch.dev/hutch/internal/limits"
)

// Doors are the installation's ways in, as the control plane gives them.
type Doors struct {
	SignUp, Provider string
	Mail, MailsOut   bool
}

// MailedLink is what a link asks of whoever has opened it, as the control plane gives it.
type MailedLink struct {
	Email                           string
	Password, Code, Unproven, Keeps bool
}

// Entry is a form of someone who is not in yet.
type Entry struct {
	Doors
	// Token is a link's, and Next where they were going.
	Email, Token, Next string
}

// to returns the address of another such form, which leads on to the same page.
func (e Entry) to(path string) string {
	if e.Next == "" {
		return path
	}
	return path + "?next=" + url.QueryEscape(e.Next)
}

func entryHead(lead string) Head {
	return Head{Lead: lead, Narrow: true, Assets: []string{"identity.css"}}
}

func (e Entry) signUpLead() string {
	switch {
	case e.Token != "":
		return "This link works once. Your account will be the operator of this installation and the owner of its starter org."
	case e.SignUp == "invite":
		return "Hutch is by invitation here. Use the address that was invited."
	case e.SignUp == "waitlist":
		return "Unless you have been invited, this puts you on the wait-list."
	}
	return "Give your agents a computer of their own."
}

func emailField(email string) Field {
	return Field{Label: "Email", Name: "email", Type: "email", Value: email, Autocomplete: "username", Errors: []string{"the email address"}, Required: true, Autofocus: email == ""}
}

func newPasswordField(label, name string) Field {
	return Field{Label: label, Name: name, Type: "password", Autocomplete: "new-password", Hint: fmt.Sprintf("At least %d characters.", limits.MinPassword), Required: true}
}

func passwordField(label, name string) Field {
	return Field{Label: label, Name: name, Type: "password", Autocomplete: "current-password", Required: true}
}

func codeField(hint string) Field {
	return Field{Label: "Code", Name: "code", Autocomplete: "one-time-code", Hint: hint, Required: true, Secret: true, Mono: true}
}

func focused(f Field) Field {
	f.Autofocus = true
	return f
}

const anyCode = "From your authenticator app, or a recovery code."
