package lifecycle

import (
	"encoding/base64"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	hutch "hutch.dev/hutch/sdk/go"
)

func readRevision(t *testing.T, workspace, revision, path string) string {
	t.Helper()
	var text strings.Builder
	OK(t, dev.Client.ReadRevisionFile(t.Context(), workspace, revision, path, &text))
	return text.String()
}

func commit(t *testing.T, sb *hutch.Sandbox, o hutch.CommitOptions) *hutch.Commit {
	t.Helper()
	c, err := sb.Commit(t.Context(), o)
	OK(t, err)
	return c
}

func diff(t *testing.T, workspace, from, to string) (text string) {
	t.Helper()
	for _, change := range collect(t, dev.Client.Diff(t.Context(), workspace, from, to)) {
		text += change.Kind + " " + change.Path + "; "
	}
	return text
}

func head(t *testing.T, workspace string) string {
	return Must(dev.Client.Workspace(t.Context(), workspace)).Head
}

func TestAWorkspaceHasVersions(t *testing.T) {
	name := unique("w")
	sb := create(t, hutch.Options{Workspace: name})
	const describe = `cd /workspace; find . -printf '%p %y %m %u %l\n' | sort; cat a bin/run`
	Sh(t, sb, `cd /workspace; mkdir -p bin empty .ssh sub/.config/gh; echo one >a; echo run >bin/run; chmod 750 bin/run; ln -s /etc/passwd link
		touch .ssh/id .netrc sub/.npmrc sub/.config/gh/hosts.yml`)
	first := commit(t, sb, hutch.CommitOptions{Message: "first"})
	Equal(t, "left out", fmt.Sprint(first.LeftOut, first.Revision.LeftOut), "[.netrc .ssh sub/.config/gh sub/.npmrc] [.netrc .ssh sub/.config/gh sub/.npmrc]")
	want := Sh(t, sb, "cd /workspace; rm -r .ssh .netrc sub/.npmrc sub/.config/gh; "+describe)

	const objects = "SELECT count(*)::text FROM store_objects"
	before, same := query(t, objects), commit(t, sb, hutch.CommitOptions{})
	Equal(t, "unchanged", fmt.Sprint(same.Unchanged, same.UploadedBytes, same.Revision.Id, query(t, objects)), fmt.Sprint(true, 0, first.Revision.Id, before))

	// It is committed at terminate, also from a pause, and with a process that is still writing.
	Sh(t, sb, "cd /workspace; echo two >a; rm link; touch b; (while :; do echo >>/tmp/noise; sleep .01; done) >/dev/null 2>&1 &")
	pause(t, sb, hutch.PauseOptions{})
	ended := Must(sb.End(t.Context(), hutch.EndOptions{}))
	Equal(t, "ended", fmt.Sprint(ended.State, ended.SaveError, ended.Workspace.Revision), "terminated"+head(t, name))
	Equal(t, "diff", diff(t, name, "", ""), "modified a; added b; deleted link; ")
	Equal(t, "files", readRevision(t, name, "", "a")+readRevision(t, name, first.Revision.Id, "/workspace/a"), "two\none\n")
	Refused(t, dev.Client.ReadRevisionFile(t.Context(), name, "", ".netrc", &strings.Builder{}), "file_not_found")
	Equal(t, "a directory", collect(t, dev.Client.RevisionFiles(t.Context(), name, "", "bin/"))[0].Mode, 0o750)

	branch, second := unique("b"), head(t, name)
	Must(dev.Client.BranchWorkspace(t.Context(), branch, name, first.Revision.Id))
	restored := Must(dev.Client.RestoreRevision(t.Context(), name, first.Revision.Id))
	Equal(t, "parents", restored.Parents, []string{second, first.Revision.Id})
	Equal(t, "history", len(collect(t, dev.Client.Revisions(t.Context(), name))), 3)
	OK(t, dev.Client.DeleteWorkspace(t.Context(), name))

	next := create(t, hutch.Options{Workspace: branch})
	Equal(t, "filled", Sh(t, next, describe), want)
	Refused(t, dev.Client.DeleteWorkspace(t.Context(), branch), "in_use")
	Sh(t, next, "echo junk >/workspace/a")
	Must(next.End(t.Context(), hutch.EndOptions{Discard: true}))
	Equal(t, "discarded", readRevision(t, branch, "", "a"), "one\n")
}

func TestAStaleCommitLosesNeitherSide(t *testing.T) {
	Parallel(t)
	name := unique("w")
	one, two := create(t, hutch.Options{Workspace: name}), create(t, hutch.Options{Workspace: name})
	Sh(t, one, "echo one >/workspace/a")
	Sh(t, two, "echo two >/workspace/a")
	winner := commit(t, one, hutch.CommitOptions{}).Revision.Id
	conflict := Refused(t, Err(two.Commit(t.Context(), hutch.CommitOptions{})), "workspace_conflict")
	side := info(t, two).Workspace.Revision
	Contains(t, conflict.Message, winner, side)
	Refused(t, Err(two.Commit(t.Context(), hutch.CommitOptions{})), "workspace_conflict")
	Equal(t, "both", readRevision(t, name, "", "a")+readRevision(t, name, side, "a"), "one\ntwo\n")
	Equal(t, "forced", commit(t, two, hutch.CommitOptions{Force: true}).Revision.Parents, []string{side, winner})

	// Nor does a terminate, or a fork that was only an experiment.
	child := fork(t, two, 1, hutch.ForkOptions{})[0]
	for text, sb := range map[string]*hutch.Sandbox{"stale": one, "fork": child} {
		Sh(t, sb, "echo "+text+" >/workspace/a")
		Equal(t, "its last revision", readRevision(t, name, Must(sb.End(t.Context(), hutch.EndOptions{})).Workspace.Revision, "a"), text+"\n")
	}
	Equal(t, "the head", readRevision(t, name, "", "a"), "two\n")

	StartCounter(t, two)
	paired := commit(t, two, hutch.CommitOptions{Snapshot: unique("s")}).Revision
	again := create(t, hutch.Options{Snapshot: paired.SnapshotId})
	Equal(t, "from its pair", info(t, again).Workspace.Revision+Count(t, again), paired.Id+map[string]string{"files": "gone", "memory": "1"}[copied])
}

func TestWhatCanNeverBeCommittedIsKeptAsASnapshot(t *testing.T) {
	Parallel(t)
	sb := create(t, hutch.Options{Workspace: unique("w")})
	Sh(t, sb, "echo work >/workspace/a; sudo mv /workspace /elsewhere; sudo ln -s /elsewhere /workspace")
	ended := Must(sb.End(t.Context(), hutch.EndOptions{}))
	Contains(t, ended.State+" "+ended.SaveError, "terminated ", "snapshot uncommitted-"+sb.ID)
	again := create(t, hutch.Options{Snapshot: "uncommitted-" + sb.ID})
	Equal(t, "its files", Sh(t, again, "cat /workspace/a; sudo rm /workspace"), "work")
	Refused(t, Err(again.Commit(t.Context(), hutch.CommitOptions{})), "file_not_found")
	Sh(t, again, "sudo mkdir /workspace")
}

func TestNoCommitIsUndoneWithoutAConflict(t *testing.T) {
	Parallel(t)
	name, snapshot := unique("w"), unique("s")
	sb := create(t, hutch.Options{Workspace: name})
	Sh(t, sb, "touch /workspace/a")
	commit(t, sb, hutch.CommitOptions{Snapshot: snapshot})
	Sh(t, sb, "touch /workspace/b")
	later := commit(t, sb, hutch.CommitOptions{}).Revision.Id
	Must(sb.RollBack(t.Context(), snapshot, hutch.RollBackOptions{}))
	Sh(t, sb, "touch /workspace/c /workspace/.netrc")
	Equal(t, "left out at terminate", Must(sb.End(t.Context(), hutch.EndOptions{})).Workspace.LeftOut, []string{".netrc"})
	Equal(t, "the head after a rollback", head(t, name), later)

	one, two := create(t, hutch.Options{Workspace: name}), create(t, hutch.Options{Workspace: name})
	Sh(t, one, "rm /workspace/*")
	commit(t, one, hutch.CommitOptions{})
	Sh(t, two, "touch /workspace/d")
	Refused(t, Err(two.Commit(t.Context(), hutch.CommitOptions{})), "workspace_conflict")
}

func TestAnUnreachableStoreLeavesTheSandboxAsItWas(t *testing.T) {
	name, volume := unique("w"), unique("v")
	Must(dev.Client.CreateVolume(t.Context(), volume, 64))
	sb, writer := create(t, hutch.Options{Workspace: name}), create(t, hutch.Options{Volumes: []*hutch.VolumeMount{{Volume: volume, Path: "/data"}}})
	StartCounter(t, sb)
	commit(t, sb, hutch.CommitOptions{})
	Sh(t, sb, "echo work >/workspace/a")
	Sh(t, writer, "echo data >/data/a")

	mend := breakStore(t)
	Refused(t, Err(sb.Pause(t.Context(), hutch.PauseOptions{})), "store_unavailable")
	Refused(t, Err(sb.Fork(t.Context(), 1, hutch.ForkOptions{})), "store_unavailable")
	Refused(t, Err(sb.Snapshot(t.Context(), "never", hutch.SnapshotOptions{})), "store_unavailable")
	Refused(t, Err(sb.Commit(t.Context(), hutch.CommitOptions{})), "store_unavailable")
	Equal(t, "as it was", info(t, sb).State+Count(t, sb), "running1")
	for _, ending := range []*hutch.Sandbox{sb, writer} {
		stuck := Must(ending.End(t.Context(), hutch.EndOptions{}))
		Contains(t, stuck.State+" "+stuck.SaveError, "terminating ", "store_unavailable")
	}
	reader := hutch.Options{Volumes: []*hutch.VolumeMount{{Volume: volume, Path: "/data", ReadOnly: true}}}
	Refused(t, Err(dev.Client.Create(t.Context(), reader)), "in_use")

	mend()
	await(t, sb, "terminated")
	await(t, writer, "terminated")
	Equal(t, "saved after all", info(t, sb).SaveError+readRevision(t, name, "", "a")+Sh(t, create(t, reader), "cat /data/a"), "work\ndata")
}

func TestAnOutputPushesARevision(t *testing.T) {
	OnOneRuntime(t)
	Parallel(t)
	const remote = "https://github.com/acme/app.git"
	git := func(args ...string) string {
		return strings.TrimSpace(string(Must(exec.Command("git", append([]string{"-C", filepath.Join(outside.Dir, "acme/app.git")}, args...)...).Output())))
	}
	name, token := unique("w"), unique("token-")
	Must(dev.Admin.PutSecret(t.Context(), hutch.SecretName{Name: "GIT"}, token, hutch.Hosts("github.com")))
	sb := create(t, hutch.Options{Workspace: name, Output: &hutch.GitOutput{Remote: remote, Secret: "GIT"}})
	Sh(t, sb, `cd /workspace; echo work >a; mkdir -p .git/hooks; printf '[core]\nfsmonitor = "touch /tmp/ran"\n' >.git/config`)
	pushed := Must(sb.End(t.Context(), hutch.EndOptions{})).Workspace
	Equal(t, "the push", pushed.PushError+pushed.Push.GetBranch()+pushed.Push.GetCommit(), "hutch/"+sb.ID+git("rev-parse", "hutch/"+sb.ID))
	Equal(t, "its files and its parent", git("ls-tree", "-r", "--name-only", pushed.Push.Commit)+git("rev-parse", pushed.Push.Commit+"^"), "a"+git("rev-parse", "HEAD"))
	Equal(t, "the remote had the secret", len(outside.Seen(token)) > 0, true)

	push := func(o *hutch.GitOutput) error { return Err(dev.Client.PushRevision(t.Context(), name, "", o)) }
	OK(t, push(&hutch.GitOutput{Remote: remote, Branch: "agent/try"}))
	said := Refused(t, push(&hutch.GitOutput{Remote: "https://github.com/acme/missing.git", Secret: "GIT"}), "push_refused").Text()
	said += Refused(t, push(&hutch.GitOutput{Remote: "https://one.test/acme/app.git", Secret: "GIT"}), "secret_forbidden").Text()
	for _, bad := range []*hutch.GitOutput{
		{Remote: "ext::sh -c id"}, {Remote: "--upload-pack=id"}, {Remote: remote, Branch: "--force"}, {Remote: "https://me:" + token + "@github.com/acme/app.git"},
	} {
		said += Refused(t, push(bad), "invalid_argument").Text()
		Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Workspace: name, Output: bad})), "invalid_argument")
	}
	Refused(t, push(&hutch.GitOutput{Remote: "https://private.test/acme/app.git"}), "push_refused")
	Equal(t, "what reached "+world.Private, len(outside.Seen("private.test/acme")), 0)
	said += query(t, "SELECT string_agg(details::text, '') FROM "+Records) + query(t, "SELECT s::text FROM sandboxes s WHERE id = $1", sb.ID)
	Equal(t, "the secret in an error or a record", strings.Contains(said, token) || strings.Contains(said, base64.StdEncoding.EncodeToString([]byte("x-access-token:"+token))), false)
}
