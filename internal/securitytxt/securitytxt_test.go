package securitytxt

import (
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const contact = "Contact: mailto:security@example.com\n"

func TestItIsServedOnlyWhileFilledInAndCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, template := filepath.Join(t.TempDir(), "security.txt"), Template("https://hutch.example.com/", time.Now())
		write := func(text string) {
			if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		write(template)
		var logged strings.Builder
		handler := Handler(path, slog.New(slog.NewTextHandler(&logged, nil)))
		want := func(after time.Duration, status int, warning string) *httptest.ResponseRecorder {
			t.Helper()
			time.Sleep(after)
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), "GET", Path, nil))
			if w.Code != status || !strings.Contains(logged.String(), warning) || warning == "" && logged.Len() > 0 {
				t.Errorf("the status is %d, and the log has %q", w.Code, &logged)
			}
			logged.Reset()
			return w
		}
		want(0, 404, "line 3: it has not been filled in")
		want(time.Minute, 404, "")

		filled := strings.Replace(template, "Contact:\n", contact, 1)
		write("\ufeff" + strings.ReplaceAll(filled, "\n", " \r\n"))
		if w := want(time.Second, 200, ""); w.Body.String() != filled || w.Header().Get("Content-Type") != "text/plain; charset=utf-8" {
			t.Errorf("%v\n%s", w.Header(), w.Body)
		}
		want(320*24*time.Hour, 200, "expires within a month")
		want(30*24*time.Hour, 404, "it has expired")
		write(contact + "expires: 2099-01-01t00:00:00z")
		want(time.Second, 200, "more than a year")
	})
}

func TestWhatIsWrongIsNamed(t *testing.T) {
	const expires = "Expires: 2030-01-01T00:00:00Z\n"
	now := time.Date(2029, 6, 1, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"":      "needs Contact and Expires",
		contact: "needs Contact and Expires",
		"Contact: security@example.com\n" + expires:        "line 1: it takes one address",
		contact + expires + "Policy: http://example.com/":  "line 3: it takes one address",
		contact + expires + expires:                        "line 3: that field is given twice",
		contact + "Expires: 2030-01-01":                    "line 2: Expires is written",
		contact + expires + "Write to us":                  "line 3: it is neither",
		contact + expires + strings.Repeat("#\n", maxSize): "up to 32000 bytes",
	} {
		if _, err := parse(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: %v", text, err)
		}
	}
	signed := "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n # Indented\n" + contact + "\n" + expires + "-----BEGIN PGP SIGNATURE-----\n\nAAAA\n-----END PGP SIGNATURE-----\n"
	if f, err := parse(signed, now); err != nil || f.Text != signed {
		t.Errorf("a signed file became %q: %v", f.Text, err)
	}
}
