package monitoring

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func promtool(t *testing.T, args ...string) (string, error) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("NOT TESTED: promtool is not on PATH. `./task test` fetches it.")
	}
	out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput()
	return string(out), err
}

func queries(t *testing.T) (ofAlerts, ofPanels []Query) {
	ofAlerts, ofPanels, err := Queries()
	if err != nil || len(ofAlerts) == 0 || len(ofPanels) == 0 {
		t.Fatalf("%d alerts and %d queries of panels: %v", len(ofAlerts), len(ofPanels), err)
	}
	return ofAlerts, ofPanels
}

func TestEachAlertFiresAndStaysQuiet(t *testing.T) {
	cases, _ := os.ReadFile("alerts_test.yaml")
	ofAlerts, _ := queries(t)
	for _, alert := range ofAlerts {
		for what, samples := range map[string]string{"stays quiet": `\[\]`, "fires": `\[\{ value: 1`} {
			if !regexp.MustCompile(`alertname="` + alert.Name + `", alertstate="firing".*exp_samples: ` + samples).Match(cases) {
				t.Errorf("alerts_test.yaml doesn't show that %s %s", alert.Name, what)
			}
		}
	}
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", "alerts.yaml"}, {"test", "rules", "alerts_test.yaml"}} {
		if out, err := promtool(t, args...); err != nil {
			t.Errorf("promtool %s: %v\n%s", args[0], err, out)
		}
	}
}

func TestEachAlertHasItsRunbook(t *testing.T) {
	manual, _ := os.ReadFile("../../docs/monitoring.md")
	ofAlerts, _ := queries(t)
	for _, alert := range ofAlerts {
		if !strings.Contains(string(manual), "\n### "+alert.Name+"\n") || alert.Runbook != "docs/monitoring.md#"+strings.ToLower(alert.Name) {
			t.Errorf("%s has no section in the manual, or names another: %s", alert.Name, alert.Runbook)
		}
	}
	if sections := strings.Count(string(manual), "\n### Hutch"); sections != len(ofAlerts) {
		t.Errorf("the manual has %d runbooks, for %d alerts", sections, len(ofAlerts))
	}
}

func TestThePanelsQueriesParse(t *testing.T) {
	parse := func(list ...Query) (string, error) {
		rules := "groups:\n- name: panels\n  rules:\n"
		for i, q := range list {
			rules += fmt.Sprintf("  - {record: 'panel:%d', expr: %q}\n", i, q.Expr)
		}
		path := filepath.Join(t.TempDir(), "panels.yaml")
		if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
			t.Fatal(err)
		}
		return promtool(t, "check", "rules", path)
	}
	_, ofPanels := queries(t)
	if out, err := parse(ofPanels...); err != nil {
		t.Errorf("%v\n%s", err, out)
	} else if _, err := parse(Query{Expr: "rate(hutch_requests_total)"}); err == nil {
		t.Error("a rate without a range has parsed")
	}
}

func TestTheManualsConfigurationLoadsTheRules(t *testing.T) {
	manual, _ := os.ReadFile("../../docs/monitoring.md")
	_, config, _ := strings.Cut(string(manual), "```yaml\n")
	config, _, _ = strings.Cut(config, "```")
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/prometheus.yaml", []byte(config), 0o600), os.WriteFile(dir+"/alerts.yaml", alerts, 0o600)); err != nil {
		t.Fatal(err)
	}
	if out, err := promtool(t, "check", "config", dir+"/prometheus.yaml"); err != nil || !strings.Contains(out, "rules found") {
		t.Errorf("%v\n%s", err, out)
	}
}
