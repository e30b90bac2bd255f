package harness

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/mail/mailtest"
	hutch "hutch.dev/hutch/sdk/go"
)

// Client returns one that is closed when the test ends.
func Client(t testing.TB, url, credential string) *hutch.Client {
	client := Must(hutch.NewClient(hutch.Config{URL: url, APIKey: credential, Retries: hutch.NoRetries}))
	t.Cleanup(client.Close)
	return client
}

// FindSecret returns the first credential of a kind in text.
func FindSecret(kind, text string) string {
	return regexp.MustCompile("hutch_" + kind + "_[0-9a-f]{64}").FindString(text)
}

// Page returns a response's body.
func Page(res *http.Response, err error) string {
	defer Must(res, err).Body.Close()
	return string(Must(io.ReadAll(res.Body)))
}

// AwaitMail takes the next message for an address.
func AwaitMail(t testing.TB, mailbox *mailtest.Server, address string) (m mailtest.Mail) {
	t.Helper()
	Eventually(t, "mail has come for "+address, func() (found bool) {
		m, found = mailbox.Take(address)
		return found
	})
	return m
}

// LinkToken returns the token of the first link in text that has one.
func LinkToken(text string) string {
	return strings.TrimPrefix(regexp.MustCompile(`\?token=\w+`).FindString(text), "?token=")
}

// SignUp returns a key and a personal token of a new person's org, and a browser in which they are signed in.
// An installation that sends mail needs its mailbox.
func SignUp(t testing.TB, console, email, setupToken string, mailbox ...*mailtest.Server) (key, token string, browser *http.Client) {
	browser = &http.Client{Jar: Must(cookiejar.New(nil)), Transport: &http.Transport{DisableKeepAlives: true}}
	key, token = SignUpIn(t, browser, console, email, setupToken, mailbox...)
	return key, token, browser
}

// SignUpIn is SignUp in a given browser.
func SignUpIn(t testing.TB, browser *http.Client, console, email, setupToken string, mailbox ...*mailtest.Server) (key, token string) {
	post := func(path string, form url.Values) string { return Page(browser.PostForm(console+path, form)) }
	if page := post("/signup", url.Values{"email": {email}, "password": {"a long password"}, "token": {setupToken}}); strings.Contains(page, "Check your mail") {
		post("/verify", url.Values{"token": {LinkToken(AwaitMail(t, mailbox[0], email).Text)}})
	}
	key = FindSecret("live", post("/keys", url.Values{"name": {"k"}, "scope": controlplane.AgentPermissions}))
	token = FindSecret("user", post("/tokens", url.Values{"name": {"t"}, "scope": controlplane.AllPermissions}))
	if key == "" || token == "" {
		t.Fatal("signing up made no credentials")
	}
	return key, token
}
