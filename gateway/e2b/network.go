package e2b

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/netpolicy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// egressOptions are asked for and described. Of them, said has only the destinations.
type egressOptions struct {
	destinations
	Rules       transforms       `json:"rules,omitempty"`
	EgressProxy *json.RawMessage `json:"egressProxy,omitempty"`
}

func (d *door) mountNetwork(r chi.Router) {
	r.Put("/sandboxes/{id}/network", d.withKey(updateNetwork))
}

func (o egressOptions) native(internet *bool) (rules *hutchv1.NetworkRules, e controlplane.Egress, err error) {
	if o.EgressProxy != nil {
		return nil, e, unsupported("egressProxy").Because("A node dials each address itself, or through the operator's proxy, so that it can judge it.")
	}
	if rules, err = o.translate(valueOr(internet, true)); err == nil {
		e.OverDefault, e.ClearsHeaders = rules.Mode == "", o.Rules != nil
		e.Headers, err = o.Rules.native()
	}
	return rules, e, err
}

// planEgress takes allow_internet_access: true for the default, as older clients and frameworks send it unasked.
// Only on the newer route does it say enough to undo a snapshot's rules.
func (n *creation) planEgress() (err error) {
	n.said.AllowInternetAccess, n.said.Network.destinations = n.asked.AllowInternetAccess, n.asked.Network.destinations
	n.req.Network, n.extras.Egress, err = n.asked.Network.native(n.asked.AllowInternetAccess)
	n.extras.Egress.ClearsRules = n.asked.Network.AllowOut != nil || n.asked.Network.DenyOut != nil ||
		n.asked.AllowInternetAccess != nil && strings.HasSuffix(n.r.URL.Path, "/v2/sandboxes")
	return err
}

func updateNetwork(c *call) error {
	var asked struct {
		egressOptions
		AllowInternetAccess *bool `json:"allow_internet_access"`
	}
	if err := c.read(&asked); err != nil {
		return err
	}
	rules, egress, err := asked.native(asked.AllowInternetAccess)
	if err != nil {
		return err
	} else if egress.OverDefault && valueOr(asked.AllowInternetAccess, false) {
		rules.Mode, egress.OverDefault = netpolicy.Open, false
	}
	s, err := c.find(c.param("id"))
	if err != nil {
		return err
	} else if isPaused(s.Sandbox) {
		return paused(s.Id)
	}
	req := &hutchv1.UpdateNetworkRequest{SandboxId: s.Id, Replace: rules}
	err = c.plane.ReplaceEgress(c.step(req), c.who, req, egress, func(old json.RawMessage) json.RawMessage {
		var now said
		_ = json.Unmarshal(old, &now) // A native sandbox has none.
		now.AllowInternetAccess, now.Network.destinations = asked.AllowInternetAccess, asked.destinations
		encoded, _ := json.Marshal(now)
		return encoded
	})
	if err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}

// describeEgress leaves what the client said only while that is what the sandbox has.
func (c *call) describeEgress(detail *sandboxDetail, s *controlplane.Inspection) error {
	if !detail.Network.describes(valueOr(detail.AllowInternetAccess, true), s.Network) {
		if detail.AllowInternetAccess, detail.Network.destinations = nil, destinationsOf(s.Network); s.Network.Mode != netpolicy.Open {
			detail.AllowInternetAccess = new(false)
		}
	}
	rules, err := c.plane.HeaderRulesOf(c.ctx, c.who, s)
	if len(rules) > 0 {
		detail.Network.Rules = transformsOf(rules)
	}
	return err
}
