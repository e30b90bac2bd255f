package fleet

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/proto/hutch/node/v1/nodev1connect"
)

func TestANodeThatLacksTheCallsIsSaidToBeOlder(t *testing.T) {
	old := httptest.NewTLSServer(http.NotFoundHandler())
	defer old.Close()
	n := &Node{
		Name: "old", address: old.Listener.Addr().String(), transport: old.Client().Transport.(*http.Transport),
		rpc: nodev1connect.NewNodeServiceClient(old.Client(), old.URL),
	}
	if metrics, err := n.Metrics(t.Context(), "id"); err != nil || !strings.Contains(metrics.Note, "older Hutch") {
		t.Errorf("its metrics are %v, %v", metrics, err)
	}
	if err := n.Peek(t.Context(), "id", &guestproto.Request{Op: guestproto.OpProcesses}, guestproto.Handlers{}); !fault.Is(err, fault.AgentUnsupported) {
		t.Errorf("a peek gives %v", err)
	}
	old.Close()
	if _, err := n.Metrics(t.Context(), "id"); !fault.Is(err, fault.NodeUnavailable) {
		t.Errorf("once it is down, its metrics give %v", err)
	}
}
