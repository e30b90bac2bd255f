// Package monitoring has the Grafana dashboard and the alert rules, and reads their queries for the tests that hold them to what Hutch exposes.
package monitoring

import (
	_ "embed" // For the two files.
	"encoding/json"
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	//go:embed alerts.yaml
	alerts []byte
	//go:embed dashboard.json
	dashboard []byte
)

// Query is an alert's, or one of a panel's.
type Query struct {
	Name, Expr string
	// Text is the summary or the legend, which may name labels.
	Text string
	// Runbook is an alert's.
	Runbook string
}

// Queries returns them all, without Grafana's variables.
func Queries() (ofAlerts, ofPanels []Query, err error) {
	var rules struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary, Runbook string }
			}
		}
	}
	var board struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	err = errors.Join(yaml.Unmarshal(alerts, &rules), json.Unmarshal(dashboard, &board))
	for _, group := range rules.Groups {
		for _, r := range group.Rules {
			ofAlerts = append(ofAlerts, Query{r.Alert, r.Expr, r.Annotations.Summary, r.Annotations.Runbook})
		}
	}
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			ofPanels = append(ofPanels, Query{Name: panel.Title, Expr: strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"), Text: target.LegendFormat})
		}
	}
	return ofAlerts, ofPanels, err
}
