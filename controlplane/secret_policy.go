package controlplane

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A secret's modes.
const brokered, delivered = "brokered", "delivered"

// secretPolicy is a policy as it is stored, with its defaults filled in.
type secretPolicy struct {
	Mode    string   `json:"mode"`
	Hosts   []string `json:"hosts,omitempty"`
	Headers []string `json:"headers,omitempty"`
	Query   []string `json:"query,omitempty"`
	Keys    []string `json:"keys,omitempty"`
}

var (
	variableName  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)
	parameterName = regexp.MustCompile(`^[A-Za-z0-9_.~-]{1,128}$`)
	// unfitHeaders frame or route a request, so that a value there would not reach the server as a credential.
	unfitHeaders = []string{"Host", "Connection", "Upgrade", "Te", "Trailer", "Transfer-Encoding", "Content-Length", "Accept-Encoding", "Expect", "Range"}
)

// checkSecretName doesn't quote a name that may be a value in the wrong place.
func checkSecretName(name string) error {
	if !variableName.MatchString(name) {
		return invalid("a secret's name is that of its variable: up to 128 letters, digits and underscores, not starting with a digit").
			Remedy("Name it like API_KEY, and give its value apart.").On("name")
	} else if name == "PATH" {
		return invalid("a secret named PATH would keep commands from being found").On("name")
	}
	return nil
}

// parseSecretPolicy returns nil for one that is absent.
func parseSecretPolicy(m *hutchv1.SecretPolicy) (*secretPolicy, error) {
	return readSecretPolicy(m, true)
}

func readSecretPolicy(m *hutchv1.SecretPolicy, needsHosts bool) (_ *secretPolicy, err error) {
	if m == nil {
		return nil, nil
	}
	p := &secretPolicy{Mode: cmp.Or(strings.ToLower(strings.TrimSpace(m.Mode)), brokered)}
	if err := checkRange("the length of a list in a secret's policy", max(len(m.Hosts), len(m.Headers), len(m.Query), len(m.Keys)), 0, limits.SecretPolicy); err != nil {
		return nil, err
	}
	switch {
	case p.Mode != brokered && p.Mode != delivered:
		return nil, invalid("there is no secret mode %.30q", m.Mode).Remedy("Use brokered or delivered.")
	case p.Mode == brokered && len(m.Hosts) == 0 && needsHosts:
		return nil, errNoHosts()
	case p.Mode == delivered && len(m.Hosts)+len(m.Headers)+len(m.Query) > 0:
		return nil, invalid("a delivered secret has no hosts, headers or query parameters").
			Because("The sandbox has its value, and can send that wherever its network rules allow.").Remedy("Leave them out, or use the mode brokered.").On("mode")
	}
	if p.Hosts, _, err = netpolicy.ParseHosts(m.Hosts); err != nil {
		return nil, onField("hosts", err)
	}
	list := func(texts []string, what string, clean func(string) (string, bool)) (cleaned []string) {
		for _, text := range texts {
			if text, ok := clean(strings.TrimSpace(text)); !ok {
				err = invalid("%.60q is no %s", text, what).On(what)
			} else if !slices.Contains(cleaned, text) {
				cleaned = append(cleaned, text)
			}
		}
		return cleaned
	}
	p.Headers = list(m.Headers, "header that can carry a secret", func(name string) (string, bool) {
		name = http.CanonicalHeaderKey(name)
		return name, httpguts.ValidHeaderFieldName(name) && len(name) <= limits.Name && !slices.Contains(unfitHeaders, name)
	})
	p.Query = list(m.Query, "name of a query parameter", func(name string) (string, bool) { return name, parameterName.MatchString(name) })
	if slices.ContainsFunc(m.Keys, func(id string) bool { return !ids.Valid(strings.TrimSpace(id)) }) {
		return nil, invalid("a permitted key is named by its id, and not by its name or its secret").Remedy("Copy the id from the console's list of keys.").On("keys")
	}
	p.Keys = list(m.Keys, "", func(id string) (string, bool) { return id, true })
	if len(p.Hosts) > 0 && len(p.Headers) == 0 {
		p.Headers = []string{"Authorization"}
	}
	return p, err
}

func errNoHosts() error {
	return invalid("a brokered secret needs hosts").Remedy("Name the hosts that it is for, such as api.example.com.").On("hosts")
}

func policyOf(row db.Secret) (*secretPolicy, error) {
	p := new(secretPolicy)
	return p, json.Unmarshal(row.Policy, p)
}

func (p *secretPolicy) message() *hutchv1.SecretPolicy {
	if p == nil {
		return nil
	}
	return &hutchv1.SecretPolicy{Mode: p.Mode, Hosts: p.Hosts, Headers: p.Headers, Query: p.Query, Keys: p.Keys}
}

// hostless is true of a secret that another protocol has made, until it is given hosts. Only header rules send it, and to any host.
func (p *secretPolicy) hostless() bool { return p.Mode == brokered && len(p.Hosts) == 0 }

func (p *secretPolicy) permits(row db.Secret, credentialID string) bool {
	if p.hostless() && len(p.Keys) == 0 {
		extras, err := secretExtrasOf(row)
		return err == nil && credentialID != "" && extras.SuppliedBy == credentialID
	}
	return len(p.Keys) == 0 || slices.Contains(p.Keys, credentialID)
}

// checkValue never quotes it.
func (p *secretPolicy) checkValue(name, value string) error {
	if err := checkRequired("the value of "+name, value, limits.SecretValue); err != nil || len(p.Hosts) == 0 {
		return err
	}
	if len(value) < limits.MinBrokered {
		return invalid("the value of %s is shorter than %d bytes", name, limits.MinBrokered).Because("Ordinary text would be scrubbed along with it.").On("value")
	}
	if strings.ContainsFunc(value, unicode.IsControl) || value != strings.TrimSpace(value) {
		return invalid("the value of %s has a line break, a control character or a space at its end", name).
			Because("A header can't carry that.").Remedy("Strip the value, or use the mode delivered.").On("value")
	}
	return nil
}

// widens returns what p allows that old does not, or "".
func (p *secretPolicy) widens(old *secretPolicy) string {
	beyond := func(these, those []string) bool {
		return slices.ContainsFunc(these, func(s string) bool { return !slices.Contains(those, s) })
	}
	_, hosts, _ := netpolicy.ParseHosts(p.Hosts)
	_, oldHosts, _ := netpolicy.ParseHosts(old.Hosts)
	switch {
	case len(old.Keys) > 0 && len(p.Keys) == 0, (len(old.Keys) > 0 || old.hostless()) && beyond(p.Keys, old.Keys):
		return "keys"
	case old.Mode == delivered:
		return ""
	case p.Mode == delivered:
		return "mode"
	case slices.ContainsFunc(hosts, func(host netpolicy.Entry) bool { return !host.Covered(oldHosts) }):
		return "hosts"
	case beyond(p.Headers, old.Headers), len(p.Headers) == 0 && len(old.Headers) > 0:
		return "headers"
	case beyond(p.Query, old.Query):
		return "query parameters"
	}
	return ""
}
