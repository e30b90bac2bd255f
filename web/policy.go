package web

import (
	"fmt"
	"net/url"
	"slices"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Policy is the page of one level's.
type Policy struct {
	Shown            *hutchv1.Policy
	InForce, History []*hutchv1.Policy
	Keys             []*hutchv1.Credential
	Starters         map[string]string
	// CanManage is for the level that is shown, and CanReplay for simulations and suggestions.
	CanManage, CanReplay bool
	// What the form holds. Base is the version that it began from.
	Source, Action, Attributes string
	Base                       int64
	// What it has just led to.
	Warnings    []string
	Checked     *hutchv1.CheckPolicyResponse
	Explanation *hutchv1.ExplainPolicyResponse
	Simulation  *hutchv1.SimulatePolicyResponse
	Suggestion  *hutchv1.SuggestPolicyResponse
}

// levels are those that have a tab: the system's if it has a policy, and each key that works or has one.
func (p Policy) levels() []*hutchv1.Policy {
	all := []*hutchv1.Policy{{Level: "system"}, {Level: "org"}, {Level: "project"}}
	for _, key := range p.Keys {
		all = append(all, &hutchv1.Policy{Level: "key", Subject: key.Id})
	}
	for _, inForce := range p.InForce {
		if i := slices.IndexFunc(all, func(tab *hutchv1.Policy) bool { return policyURL(tab) == policyURL(inForce) }); i >= 0 {
			all[i] = inForce
		} else {
			all = append(all, inForce)
		}
	}
	return slices.DeleteFunc(all, func(tab *hutchv1.Policy) bool {
		return tab.Version == 0 && (tab.Level == "system" || p.key(tab).GetRevokedAt() != nil)
	})
}

func (p Policy) key(of *hutchv1.Policy) *hutchv1.Credential {
	if i := slices.IndexFunc(p.Keys, func(key *hutchv1.Credential) bool { return key.Id == of.Subject }); i >= 0 {
		return p.Keys[i]
	}
	return nil
}

func (p Policy) title(of *hutchv1.Policy) string {
	if key := p.key(of); key != nil {
		return "key " + key.Name
	} else if of.Level == "key" {
		return "key " + of.Subject
	}
	return of.Level
}

func policyURL(of *hutchv1.Policy) string {
	query := url.Values{"level": {of.Level}}
	if of.Level == "key" {
		query.Set("key", of.Subject)
	}
	return "/policy?" + query.Encode()
}

func (p Policy) tabs() (tabs []Link) {
	for _, level := range p.levels() {
		label := p.title(level)
		if level.Version > 0 {
			label += fmt.Sprint(" · v", level.Version)
		}
		tabs = append(tabs, Link{label, policyURL(level), policyURL(level) == policyURL(p.Shown)})
	}
	return tabs
}
