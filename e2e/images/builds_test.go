package images

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func smallBuild(steps string) hutch.Build {
	return hutch.Build{Dockerfile: "FROM " + busybox() + "\n" + steps, MemoryMiB: 64, DiskMiB: 64}
}

func logOf(t *testing.T, client *hutch.Client, id string, offset int64) string {
	var log strings.Builder
	Must(client.BuildLog(t.Context(), id, offset, &log))
	return log.String()
}

// startWaiting returns a build that has printed a line, and then waits.
func startWaiting(t *testing.T, client *hutch.Client) string {
	ctx, hangUp := context.WithCancel(t.Context())
	id := Must(client.StartBuild(ctx, unique("t"), smallBuild("RUN echo $((6 * 7)); sleep 600"))).Id
	hangUp()
	Eventually(t, "the build has printed", func() bool { return strings.HasSuffix(logOf(t, client, id, 0), "\n42\n") })
	return id
}

func endOf(t *testing.T, client *hutch.Client, id string) []string {
	build := Must(client.FollowBuild(t.Context(), id, 0, nil))
	return []string{build.State, build.Error.GetCode()}
}

func runSQL(t *testing.T, statement string, args ...any) {
	conn := Must(dev.Database(t.Context()))
	defer conn.Close(t.Context())
	Must(conn.Exec(t.Context(), statement, args...))
}

func TestABuildKeepsItsStateAndItsLog(t *testing.T) {
	OnOneRuntime(t)
	key, person := stranger(t, dev.URL, dev.DataDir, true)
	ctx := t.Context()
	const value = "open-sesame-0123456789"
	Must(person.PutSecret(ctx, hutch.SecretName{Name: "KEY"}, value, hutch.Hosts("api.test")))

	credential, secret, err := person.CreateCredential(ctx, hutch.Key, hutch.CredentialOptions{Name: "builder", Scopes: []string{"templates.read", "templates.write", "sandbox.create"}})
	builder := Client(t, dev.URL, Must(secret, err))

	// The value comes in two pieces. Between them the log is stored, and the key, which can't run commands itself, is checked again.
	var streamed strings.Builder
	b := smallBuild("RUN printf open-sesame; sleep 1; echo -0123456789; exit 3")
	b.Log = &streamed
	Contains(t, Refused(t, Err(builder.BuildTemplate(ctx, "streamed", b)), "build_failed").Text()+streamed.String(), "printed: "+value, "\n"+value)
	for failed, err := range key.Builds(ctx, " Streamed ") {
		Equal(t, "the log", logOf(t, key, Must(failed, err).Id, 0), strings.ReplaceAll(streamed.String(), value, "[secret]"))
		Equal(t, "the end", []string{failed.State, failed.Error.Cause}, []string{"failed", "It printed: [secret]"})
		Equal(t, "from an offset", logOf(t, key, failed.Id, failed.LogBytes-4), "et]\n")
		Refused(t, Err(key.BuildLog(ctx, failed.Id, failed.LogBytes+1, nil)), "invalid_argument")
	}

	Refused(t, Err(key.StartBuild(ctx, "no name", smallBuild(""))), "invalid_argument")
	var followed strings.Builder
	done := Must(key.FollowBuild(ctx, Must(key.StartBuild(ctx, "detached", smallBuild("RUN seq 400000"))).Id, 0, &followed))
	Equal(t, "a detached one", []any{done.State, done.Digest, done.LogBytes}, []any{"succeeded", Must(key.Template(ctx, "detached")).Digest, int64(followed.Len())})
	Contains(t, followed.String(), "\n1\n2\n", "bytes are left out here", "\n400000\n")
	Equal(t, "too late to cancel", Must(key.CancelBuild(ctx, done.Id)).State, "succeeded")

	id := startWaiting(t, key)
	Equal(t, "asked to stop", Must(person.CancelBuild(ctx, id)).State, "canceling")
	Equal(t, "canceled", endOf(t, key, id), []string{"canceled", "canceled"})

	id = startWaiting(t, builder)
	OK(t, person.RevokeCredential(ctx, hutch.Key, credential.Id))
	Equal(t, "revoked", endOf(t, key, id), []string{"interrupted", "unauthenticated"})
	for sb, err := range key.List(ctx, hutch.Filter{States: []string{"running"}}) {
		t.Errorf("a build's sandbox is left: %v %v", sb, err)
	}

	runSQL(t, `UPDATE template_builds SET ended_at = now() - make_interval(days => $2) WHERE id = $1`, id, limits.BuildDays)
	Eventually(t, "an old one goes", func() bool { return hutch.Code(Err(key.GetBuild(ctx, id))) == "template_not_found" })
	var names []string
	for build, err := range key.Builds(ctx, "") {
		names = append(names, Must(build, err).Name)
	}
	Equal(t, "the others", names[1:], []string{"detached", "streamed"})
}

func TestBuildsAreBounded(t *testing.T) {
	OnOneRuntime(t)
	key, _ := stranger(t, dev.URL, dev.DataDir, false)
	ctx, absent := t.Context(), hutch.Build{Template: "absent"}
	first := Must(key.FollowBuild(ctx, Must(key.StartBuild(ctx, "first", absent)).Id, 0, nil)).Id
	runSQL(t, `INSERT INTO template_builds (id, org_id, project, name, tags, source, actor_kind, actor_id)
		SELECT id || n, org_id, project, 'copy', tags, source, actor_kind, actor_id FROM template_builds, generate_series(1, $2) n WHERE id = $1`, first, limits.KeptBuilds)
	Refused(t, Err(key.StartBuild(ctx, "more", absent)), "limit_exceeded")
	runSQL(t, `UPDATE template_builds SET state = 'failed', ended_at = now() WHERE starts_with(id, $1)`, first)
	Must(key.GetBuild(ctx, first))
	Must(key.StartBuild(ctx, "more", absent))
	Refused(t, Err(key.GetBuild(ctx, first)), "template_not_found")
}

func TestBuildsAreAProjectsOwn(t *testing.T) {
	OnOneRuntime(t)
	ctx, id := t.Context(), startWaiting(t, dev.Client)
	project := Must(dev.Admin.CreateProject(ctx, unique("p"), false)).Name
	_, neighbour, err := dev.Admin.KeysOf(project).CreateCredential(ctx, hutch.Key, hutch.CredentialOptions{Name: "n", Scopes: []string{"templates.read", "templates.write"}})
	outsider, _, browser := SignUp(t, dev.URL, unique("p")+"@example.com", "")
	for _, key := range []string{Must(neighbour, err), outsider} {
		client := Client(t, dev.URL, key)
		for _, err := range []error{Err(client.GetBuild(ctx, id)), Err(client.BuildLog(ctx, id, 0, nil)), Err(client.CancelBuild(ctx, id))} {
			Refused(t, err, "template_not_found")
		}
		for build, err := range client.Builds(ctx, "") {
			t.Errorf("a stranger lists %v %v", build, err)
		}
	}
	address := dev.URL + "/templates/builds/" + id
	for _, page := range []string{Page(browser.Get(address)), Page(browser.Get(address + "?download")), Page(browser.PostForm(address+"/cancel", url.Values{}))} {
		Contains(t, page, "There is no build")
	}

	Contains(t, Must(cli(dev.DataDir, "template", "builds")), id, "building")
	Contains(t, Must(cli(dev.DataDir, "template", "logs", id)), "\n42")
	Equal(t, "cancel", Must(cli(dev.DataDir, "template", "cancel", id)), "")
	out, err := cli(dev.DataDir, "template", "logs", "-f", id)
	Equal(t, "following fails, and says why", []any{err != nil, strings.Contains(out, "the build was canceled")}, []any{true, true})
	id = Must(cli(dev.DataDir, "template", "build", "--detach", unique("t"), "--image", busybox(), "--memory-mib", "64", "--disk-mib", "64"))
	Contains(t, Must(cli(dev.DataDir, "template", "logs", "-f", id)), "Starting a sandbox")
}

func TestABuildEndsWithItsReplica(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	data := string(dev.DataDir)
	for _, killed := range []bool{false, true} {
		address, env := FreeAddress(), append(os.Environ(), "HUTCH_DATABASE_URL="+postgres.URL(filepath.Join(data, "postgres")))
		replica := Must(Start(testhost.Bin(), filepath.Join(t.TempDir(), "log"), env, append([]string{
			"serve", "--keys", filepath.Join(data, "keys.json"), "--store", filepath.Join(data, "store"), "--listen", address, "--min-tier", "kernel",
		}, outside.Flags()...)...))
		defer replica.Kill()
		OK(t, replica.AwaitOutput("running at"))
		Must(dev.Client.BuildTemplate(t.Context(), "small", smallBuild("")))
		waits := hutch.Build{Dockerfile: "FROM small\nRUN echo $((6 * 7)); sleep 600", MemoryMiB: 64, DiskMiB: 64}
		build := Must(Client(t, "http://"+address, dev.Key).StartBuild(t.Context(), unique("t"), waits))
		Eventually(t, "another replica has the log", func() bool { return strings.HasSuffix(logOf(t, dev.Client, build.Id, 0), "\n42\n") })
		if killed {
			replica.Kill()
			Equal(t, "until its silence is long", Must(dev.Client.GetBuild(t.Context(), build.Id)).State, "building")
			runSQL(t, `UPDATE template_builds SET attended_at = now() - interval '1 minute' WHERE id = $1`, build.Id)
			runSQL(t, `UPDATE sandboxes SET expires_at = now() WHERE metadata->>'hutch.build' = $1`, build.Name)
		} else {
			OK(t, replica.Stop())
		}
		Equal(t, "the end", endOf(t, dev.Client, build.Id), []string{"interrupted", "canceled"})
		Contains(t, logOf(t, dev.Client, build.Id, 0), "\n42\n")
	}
	OK(t, dev.Client.DeleteTemplate(t.Context(), "small"))
}
