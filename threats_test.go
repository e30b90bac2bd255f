package hutch

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var testName = regexp.MustCompile("`((?:Test|Fuzz|test_)\\w+)`")

// flawsOf returns what is wrong with a threat model, given the tests that there are.
func flawsOf(page string, tests []string) (flaws []string) {
	var named []string
	for _, match := range testName.FindAllStringSubmatch(page, -1) {
		if named = append(named, match[1]); !slices.Contains(tests, match[1]) {
			flaws = append(flaws, "there is no "+match[1])
		}
	}
	for _, name := range tests {
		if strings.HasPrefix(name, "Fuzz") && !slices.Contains(named, name) {
			flaws = append(flaws, name+" is not listed")
		}
	}
	for _, table := range strings.Split(page, "| Attacker | Control | Status | Tests |\n|---|---|---|---|\n")[1:] {
		rows, _, _ := strings.Cut(table, "\n\n")
		for row := range strings.Lines(rows) {
			cells := strings.Split(row, "|")
			if len(cells) != 6 || !slices.Contains([]string{" mitigated ", " partial ", " open "}, cells[3]) {
				flaws = append(flaws, "no status: "+row)
			} else if cells[3] != " open " && !testName.MatchString(cells[4]) {
				flaws = append(flaws, "no test: "+row)
			}
		}
	}
	return flaws
}

func TestTheThreatModelNamesTestsThatExist(t *testing.T) {
	page, err := Manual.ReadFile("docs/threat-model.md")
	if err != nil {
		t.Fatal(err)
	}
	found, err := exec.Command("git", "grep", "--untracked", "-hoP", `^(func|(async )?def) \K(Test|Fuzz|test_)\w+`, "--", "*_test.go", "*.py").Output()
	if err != nil {
		t.Fatal(err)
	}
	tests := strings.Fields(string(found))
	for _, flaw := range flawsOf(string(page), tests) {
		t.Error(flaw)
	}
	for old, damage := range map[string]string{
		"`TestSeccomp`": "`TestThatIsGone`", "`FuzzHello`, ": "", "| mitigated | `TestGVisorItselfIsConfined` |": "| mitigated | |", "| partial | `TestSeccomp`": "| fine | `TestSeccomp`",
	} {
		if len(flawsOf(strings.Replace(string(page), old, damage, 1), tests)) <= len(flawsOf(string(page), tests)) {
			t.Errorf("%q in place of %q is not found", damage, old)
		}
	}
}
