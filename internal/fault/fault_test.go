package fault

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"connectrpc.com/connect"
)

func TestTheManualListsEveryCode(t *testing.T) {
	manual, err := os.ReadFile("../../docs/errors.md")
	if err != nil {
		t.Fatal(err)
	}
	var listed, want []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (\\w+) \\|").FindAllSubmatch(manual, -1) {
		listed = append(listed, fmt.Sprintf("%s %s", row[1], row[2]))
	}
	for _, code := range Codes() {
		entry := code.Describe()
		if err := new(connect.Code).UnmarshalText([]byte(entry.Status)); err != nil || entry.Cause == "" || entry.Remediation == "" {
			t.Errorf("%s: %+v is not whole: %v", code, entry, err)
		}
		want = append(want, fmt.Sprintf("%s %s", code, entry.Status))
	}
	if slices.Sort(listed); !slices.Equal(listed, want) {
		t.Errorf("docs/errors.md has\n%q, and the catalogue\n%q", listed, want)
	}
}
