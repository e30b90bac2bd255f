package preview

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/e2e/app"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// The tests in e2e/e2b have E2B's clients, and one org. These are of what holds for a whole one, and of the other doors.

type e2bAnswer struct{ SandboxID, TrafficAccessToken, Message string }

func (p *person) createByE2B(request string) (made e2bAnswer) {
	res := nobody(p.t).with("X-Api-Key", p.key).open(http.MethodPost, dev.URL+e2benv.APIPath+"/v2/sandboxes", strings.NewReader(request))
	OK(p.t, json.NewDecoder(res.Body).Decode(&made))
	if made.SandboxID != "" {
		p.t.Cleanup(func() { _ = p.Sandbox(made.SandboxID).Terminate(context.Background()) })
	}
	return made
}

func TestAllPortsAreUnderTheOrgsSettings(t *testing.T) {
	OnOneRuntime(t)
	t.Parallel()
	const insisting, gone = `{"network": {"allowPublicTraffic": true}}`, "502 preview_not_found"
	ctx, owner := t.Context(), signUp(t, "example.com")
	made := owner.createByE2B(insisting)
	sb := owner.Sandbox(made.SandboxID)
	OK(t, app.Start(ctx, sb, fmt.Sprint(":", firstPort)))
	p := Must(sb.Previews(ctx))[0]
	p.Url, p.Port = strings.Replace(p.Url, "PORT", fmt.Sprint(firstPort), 1), firstPort
	ended, bearer := nobody(t).hold(p), nobody(t).with(e2benv.TrafficHeader, made.TrafficAccessToken)

	Must(owner.SetPreviewSettings(ctx, &hutch.PreviewSettings{ForbiddenShares: []string{"public"}}))
	ended()
	Contains(t, nobody(t).gets("what was public", p.Url, denied).text, "the org forbids the share")
	bearer.gets("its token", p.Url, admitted)
	holder(t, owner.key).gets("its user", p.Url, admitted)
	holder(t, dev.Key).gets("another org's key", p.Url, denied)
	Contains(t, owner.createByE2B(insisting).Message, "the org forbids the share", "share_forbidden")
	Equal(t, "a default is marked", Must(owner.Sandbox(owner.createByE2B(`{}`).SandboxID).Previews(ctx))[0].Forbidden, true)

	Refused(t, shared.Unexpose(ctx, 0), "invalid_argument")
	never := strings.Replace(p.Url, sb.ID, strings.Repeat("a", len(sb.ID)), 1)
	nobody(t).gets("a sandbox that never was", never, absent)
	bearer.gets("the same, for an E2B program", never, gone)

	tab := dev.URL + "/sandboxes/" + sb.ID
	Contains(t, Page(owner.browser.Get(tab+"/previews")), "Every port")
	ended = bearer.hold(p)
	Contains(t, Page(owner.browser.PostForm(tab+"/unexpose", url.Values{"port": {"0"}})), "Only the ports that you expose")
	ended()
	holder(t, owner.key).gets("once all are closed", p.Url, absent)

	OK(t, sb.Terminate(ctx))
	nobody(t).soonGets("once it has ended", p.Url, gone)
	Eventually(t, "a report is traced to the sandbox, and its end", func() bool {
		seen := Must(dev.Admin.TraceReport(ctx, p.Url, time.Now(), 0)).Sightings
		return len(seen) == 1 && seen[0].SandboxId == sb.ID && seen[0].Port == firstPort && seen[0].LastAt != nil
	})
}

func TestTheCLIClosesAllPorts(t *testing.T) {
	OnOneRuntime(t)
	t.Parallel()
	owner := signUp(t, "example.com")
	id := owner.createByE2B(`{}`).SandboxID
	cli := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), filepath.Join(testhost.Bin(), "hutch"), args...)
		cmd.Env = []string{"HUTCH_URL=" + dev.URL, "HUTCH_API_KEY=" + owner.key}
		return strings.Join(strings.Fields(string(Must(cmd.Output()))), " ")
	}
	Contains(t, cli("preview", "ls", id), "all public http://PORT-"+id)
	cli("unexpose", id, "all")
	Equal(t, "what is left", len(Must(owner.Sandbox(id).Previews(t.Context()))), 0)
}
