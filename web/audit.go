package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"strings"

	"hutch.dev/hutch/internal/audit"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Audit is a search of the trail. List is nil if that failed.
type Audit struct {
	Query    url.Values
	List     *hutchv1.SearchAuditResponse
	NextURL  string
	Verified *hutchv1.VerifyAuditResponse
	// People are the members' addresses, by the first link of a delegation.
	People               map[string]string
	CanVerify, CanManage bool
}

// search returns the query of the search's first page.
func (a Audit) search() url.Values {
	query := url.Values{}
	maps.Copy(query, a.Query)
	query.Del("page")
	query.Del("in")
	return query
}

// with returns the address of the same search, with one more parameter.
func (a Audit) with(name, value string) string {
	query := a.search()
	query.Set(name, value)
	return "/audit?" + query.Encode()
}

func auditURL(name, value string) string { return Audit{}.with(name, value) }

// auditRecord is nil for no line, and empty for a damaged one.
func auditRecord(line string) *audit.Record {
	if line == "" {
		return nil
	}
	var r audit.Record
	_ = json.Unmarshal([]byte(line), &r)
	return &r
}

func indentJSON(line string) string {
	var out bytes.Buffer
	if json.Indent(&out, []byte(line), "", "  ") != nil {
		return line
	}
	return out.String()
}

func actorName(actor audit.Actor, people map[string]string) string {
	if actor.Type == "person" && len(actor.Delegation) > 0 && people[actor.Delegation[0]] != "" {
		return visible(people[actor.Delegation[0]])
	}
	return fmt.Sprintf("%s %.8s", spaced(actor.Kind), actor.ID)
}

// visitorName names someone who was signed in at a preview. Only members' addresses are known.
func visitorName(person string, people map[string]string) string {
	if email := people[person]; email != "" {
		return "visitor " + visible(email)
	}
	return fmt.Sprintf("visitor %.8s", strings.TrimPrefix(person, "person:"))
}

func outcomeTone(outcome string) string {
	switch outcome {
	case "":
		return ""
	case "ok":
		return "good"
	case "approval_pending":
		return "warn"
	}
	return "bad"
}
