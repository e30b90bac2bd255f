package secret

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestASecretDoesNotShow(t *testing.T) {
	shows := func(value any) bool {
		var out strings.Builder
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q", value)
		_ = json.NewEncoder(&out).Encode(value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		return strings.Contains(out.String(), "canary")
	}
	s := New("canary")
	if !shows(s.Reveal()) {
		t.Error("a plain string doesn't show either")
	}
	for _, value := range []any{s, &s, struct{ Public, private String }{s, s}, map[string]String{"k": s}} {
		if shows(value) {
			t.Errorf("a secret shows in a %T", value)
		}
	}
}
