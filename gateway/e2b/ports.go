package e2b

import (
	"net/http"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// A sandbox's other ports are served by the door for previews.

type portOptions struct {
	AllowPublicTraffic   *bool   `json:"allowPublicTraffic,omitempty"`
	ExposeLocalhostPorts *bool   `json:"exposeLocalhostPorts,omitempty"`
	MaskRequestHost      string  `json:"maskRequestHost,omitempty"`
	HTTPSPorts           []int32 `json:"httpsPorts,omitempty"`
}

func (n *creation) planPorts() error {
	o := n.asked.Network.portOptions
	if !valueOr(o.ExposeLocalhostPorts, true) {
		return unsupported("exposeLocalhostPorts: false").Because("Hutch reaches every server in a sandbox by its loopback address.").
			Remedy("Leave it out, and set allowPublicTraffic to false to keep strangers from every port.")
	} else if len(o.HTTPSPorts) > limits.TLSPorts {
		return fault.New(fault.LimitExceeded, "httpsPorts has %d entries; the limit is %d", len(o.HTTPSPorts), limits.TLSPorts)
	}
	for _, port := range o.HTTPSPorts {
		if port < 1 || port > 65535 || e2benv.IsOwnPort(port) {
			return invalid("httpsPorts has %d, and takes ports from 1 to 65535 but for %s and %s", port, agentPort, interpreterPort)
		}
	}
	n.said.Network.portOptions = o
	n.extras.Ports = &controlplane.AllPorts{
		Public: valueOr(o.AllowPublicTraffic, true), Insist: valueOr(o.AllowPublicTraffic, false), Host: o.MaskRequestHost, TLS: o.HTTPSPorts,
	}
	return controlplane.CheckHostMask("maskRequestHost", o.MaskRequestHost)
}

// onlyOwnPorts refuses to route to an app by headers. Its answers would have the console's origin, in browsers and in caches.
func (d *door) onlyOwnPorts(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		port := r.Header.Get("E2b-Sandbox-Port")
		if port == "" || port == agentPort || port == interpreterPort {
			next.ServeHTTP(w, r)
			return
		}
		d.handle(anyone, func(*call) error {
			return invalid("Hutch doesn't route to port %.10q by the header E2b-Sandbox-Port", port).Because("An app is served only under a name of its own.").
				Remedy("Use the host that getHost gives.")
		})(w, r)
	})
}
