package harness

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"testing"

	"hutch.dev/hutch/controlplane"
	hutch "hutch.dev/hutch/sdk/go"
)

// Client returns one that is closed when the test ends.
func Client(t testing.TB, url, credential string) *hutch.Client {
	client := Must(hutch.NewClient(hutch.Config{URL: url, APIKey: credential}))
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

// SignUp returns a key and a personal token of a new person's org, and a browser in which they are signed in.
func SignUp(t testing.TB, console, email, setupToken string) (key, token string, browser *http.Client) {
	browser = &http.Client{Jar: Must(cookiejar.New(nil)), Transport: &http.Transport{DisableKeepAlives: true}}
	post := func(path string, form url.Values) string { return Page(browser.PostForm(console+path, form)) }
	post("/signup", url.Values{"email": {email}, "password": {"a long password"}, "token": {setupToken}})
	key = FindSecret("live", post("/keys", url.Values{"name": {"k"}, "scope": controlplane.AgentPermissions}))
	token = FindSecret("user", post("/tokens", url.Values{"name": {"t"}, "scope": controlplane.AllPermissions}))
	if key == "" || token == "" {
		t.Fatal("signing up made no credentials")
	}
	return key, token, browser
}
