package e2e

import (
	"net/url"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestTheCLIKeepsPreviews(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx, id := newTeam(t), t.Context(), ""
	try := func(line string) outcome {
		var stdout, stderr strings.Builder
		cmd := hutchCommand(strings.Fields(strings.ReplaceAll(line, "ID", id))...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "HUTCH_API_KEY="+tm.key, "HUTCH_TOKEN="+tm.token), &stdout, &stderr
		_ = cmd.Run()
		return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
	run := func(line string) string {
		t.Helper()
		got := try(line)
		if got.code != 0 {
			t.Fatalf("%s: %+v", line, got)
		}
		return strings.TrimSuffix(got.stdout, "\n")
	}
	id = run("sandbox create --auto-resume=false")
	sb := tm.client.Sandbox(id)
	defer func() { OK(t, sb.Terminate(ctx)) }()
	Equal(t, "auto-resume", Must(sb.Info(ctx)).AutoResume, false)
	Equal(t, "its default", Must(Create(t, tm.client, hutch.Options{}).Info(ctx)).AutoResume, true)

	printed := run("expose ID 3000 --share org --network 192.0.2.0/24,198.51.100.0/24 --audience example.com --label cli-ID --keep-host --http2 --service-workers")
	p := Must(sb.Previews(ctx))[0]
	Equal(t, "the preview", []any{p.Url, p.Share, p.Networks, p.Audience, p.Label, p.KeepHost, p.Http2, p.ServiceWorkers},
		[]any{printed, "org", []string{"192.0.2.0/24", "198.51.100.0/24"}, []string{"example.com"}, "cli-" + id, true, true, true})
	Contains(t, run("preview ls ID"), "3000  org    "+printed+"  192.0.2.0/24,198.51.100.0/24  example.com")

	replaced := try("expose ID 3000 --share link --lifetime 7d")
	Contains(t, replaced.stdout, printed+"?hutch_token=")
	Contains(t, replaced.stderr, "was org from 192.0.2.0/24,198.51.100.0/24 for example.com, and is now link")
	run("expose ID 8000 --share link")
	both := Must(url.Parse(run("preview link ID 3000,8000 --lifetime 5m")))
	Equal(t, "the link", []any{both.Host, both.Query().Has("hutch_token")}, []any{Must(url.Parse(printed)).Host, true})
	links := Must(sb.Links(ctx))
	for i, want := range map[int]time.Duration{0: 5 * time.Minute, 2: 7 * 24 * time.Hour} {
		Equal(t, "a link's lifetime", links[i].ExpiresAt.AsTime().Sub(links[i].CreatedAt.AsTime()).Round(time.Minute), want)
	}
	Contains(t, run("preview links ID"), links[0].Id+"  3000,8000")
	run("preview revoke ID " + links[0].Id + " " + links[1].Id)
	Equal(t, "the links that are left", len(Must(sb.Links(ctx))), 1)

	run("preview settings --forbid link,public --frame-origin https://app.example.com")
	run("preview settings --auth-url https://auth.example.com/check --auth-header X-Groups --auth-cookie _proxy")
	run("preview settings --auth-email-header X-Email")
	s := Must(tm.admin.PreviewSettings(ctx))
	Equal(t, "each change has kept the others", []any{s.ForbiddenShares, s.FrameOrigins, s.ForwardAuth.Url, s.ForwardAuth.EmailHeader, s.ForwardAuth.Headers, s.ForwardAuth.Cookies},
		[]any{[]string{"link", "public"}, []string{"https://app.example.com"}, "https://auth.example.com/check", "X-Email", []string{"X-Groups"}, []string{"_proxy"}})
	Contains(t, run("preview ls ID"), "link (forbidden, so private)")
	Contains(t, try("expose ID 5000 --share public").stderr, "share_forbidden")
	Contains(t, run("preview settings --forbid none --auth-url none"), "Forbidden shares:  none", "Forward-auth:      none", "https://app.example.com")
	Contains(t, run("preview rotate-key --overlap 1h"), "generation 2", "The old one stops")

	for line, want := range map[string]string{
		// An unset variable must not let more visitors in.
		"expose ID 3000 --audience=":       "name at least one",
		"preview settings --forbid=":       "or write none",
		"preview settings --auth-url=":     "--auth-url is empty",
		"preview settings --auth-header X": "give --auth-url too",
		"expose ID 65536":                  "is not a port",
		"expose ID 3000 --share all":       "invalid_argument",
		"unexpose ID 9":                    "preview_not_found",
		"preview rm ID 9 8000":             "preview_not_found",
	} {
		got := try(line)
		Equal(t, line, []any{got.code, got.stdout}, []any{1, ""})
		Contains(t, got.stderr, want)
	}
	Equal(t, "rm went on after its error", len(Must(sb.Previews(ctx))), 1)
}
