package policy

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheManualHasEveryActionAndAValidExample(t *testing.T) {
	manual, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	between := func(start, end string) string {
		_, text, _ := strings.Cut(string(manual), start)
		text, _, _ = strings.Cut(text, end)
		return text
	}
	stackOf(t, between("```yaml\n", "```"))
	names := regexp.MustCompile(`[a-z_.]+`)
	listed := map[string][]string{}
	for row := range strings.Lines(between("| Action | Attributes |\n|---|---|\n", "\n\n")) {
		cells := strings.Split(row, "|")
		for _, action := range names.FindAllString(cells[1], -1) {
			listed[action] = names.FindAllString(cells[2], -1)
		}
	}
	for action, spec := range Catalogue {
		if got, found := listed[action]; !found || !slices.Equal(got, slices.Sorted(maps.Keys(spec.Attributes))) {
			t.Errorf("docs/policy.md should list %s with %v", action, slices.Sorted(maps.Keys(spec.Attributes)))
		}
		delete(listed, action)
	}
	if len(listed) > 0 {
		t.Errorf("docs/policy.md lists what is no action: %v", listed)
	}
}
