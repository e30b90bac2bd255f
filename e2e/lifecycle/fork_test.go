package lifecycle

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"hutch.dev/hutch/controlplane"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestForksAreApart(t *testing.T) {
	parent := create(t, hutch.Options{Env: map[string]string{"A": "inherited"}, Metadata: map[string]string{"a": "1"}})
	StartCounter(t, parent)
	Sh(t, parent, "echo parent >note; echo '10.9.9.9 mine' | sudo tee -a /etc/hosts; "+CountScript)
	options := hutch.ForkOptions{Metadata: map[string]string{"b": "2"}, IdempotencyKey: "k"}
	children := fork(t, parent, 3, options)
	Equal(t, "a repeat", fork(t, parent, 3, options)[2].ID, children[2].ID)
	Refused(t, Err(parent.Fork(t.Context(), 2, options)), "idempotency_conflict")

	all, seen := append(children, parent), map[string]bool{}
	for i, sb := range all {
		count := "2"
		if about := info(t, sb); sb != parent {
			Equal(t, "child", fmt.Sprint(about.ParentId, about.Restored, about.Metadata), fmt.Sprint(parent.ID, copied, map[string]string{"a": "1", "b": "2"}))
			if copied == "files" {
				count = "gone"
				Contains(t, about.RestoredNote, "kernel runtime")
			}
		}
		Equal(t, "what it has", Sh(t, sb, fmt.Sprintf("cat note; echo $A; grep -c mine /etc/hosts; getent hosts $(hostname) | wc -l; echo %d >>note; %s", i, CountScript)),
			"parent\ninherited\n1\n1\n"+count)
		for line := range strings.Lines(Sh(t, sb, "hostname; cat /etc/machine-id; head -c16 /dev/urandom | md5sum")) {
			seen[line] = true
		}
	}
	Equal(t, "distinct names and random bytes", len(seen), 3*len(all))
	OK(t, parent.Terminate(t.Context()))
	for i, sb := range children {
		Equal(t, "its own write alone", Sh(t, sb, "cat note"), fmt.Sprint("parent\n", i))
	}

	pause(t, children[0], hutch.PauseOptions{})
	grandchild := fork(t, children[0], 1, hutch.ForkOptions{Memory: new(false)})[0]
	Equal(t, "files only, of a paused fork", Sh(t, grandchild, "cat note; "+CountScript), "parent\n0\ngone")
	Refused(t, Err(grandchild.Fork(t.Context(), 101, hutch.ForkOptions{})), "limit_exceeded")
	if copied == "files" {
		Refused(t, Err(grandchild.Fork(t.Context(), 1, hutch.ForkOptions{Memory: new(true)})), "memory_unavailable")
	}
}

func TestAHundredForks(t *testing.T) {
	OnOneRuntime(t)
	parent := create(t, hutch.Options{})
	Sh(t, parent, "echo parent >note")
	children := fork(t, parent, 100, hutch.ForkOptions{})
	Equal(t, "children", len(children), 100)
	Equal(t, "the last", Sh(t, children[99], "cat note"), "parent")
	snapshot := info(t, children[0]).SnapshotId
	Eventually(t, "their snapshot is stored", func() bool { return Must(dev.Client.Snapshot(t.Context(), snapshot)).Stored })
	Equal(t, "another from that", Sh(t, create(t, hutch.Options{Snapshot: snapshot}), "cat note"), "parent")
}

func TestAForkOrASnapshotLeavesItsParentsStreamsWhole(t *testing.T) {
	sb := create(t, hutch.Options{Network: &hutch.Rules{Allow: []string{"one.test:80"}}})
	content := make([]byte, testhost.Bulk(12<<20))
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	Must(sb.Files.WriteFile(t.Context(), "down", content))

	// Each is in the middle of its work, and one has all its buffers full.
	download := Must(sb.Files.Open(t.Context(), "down"))
	defer download.Close()
	source, upload := io.Pipe()
	var calls, open sync.WaitGroup
	var lines bytes.Buffer
	var failures [3]error
	var events []string
	open.Add(2)
	calls.Go(func() { _, failures[0] = sb.Files.Write(t.Context(), "up", source, 0) })
	calls.Go(func() {
		_, failures[1] = sb.Stream(t.Context(), hutch.Shell(`exec 3<>/dev/tcp/one.test/80; touch /tmp/connected; i=0
			until [ -e /tmp/stop ]; do echo $((++i)); sleep .02; done
			printf 'GET / HTTP/1.0\r\nHost: one.test\r\n\r\n' >&3; head -c5 <&3`),
			&hutch.Output{Stdout: &lines, Started: func(*hutch.Process, *hutch.ProcessInfo) { open.Done() }})
	})
	calls.Go(func() {
		ready := sync.OnceFunc(open.Done)
		for event, err := range sb.Files.Watch(t.Context(), "/tmp", false) {
			if ready(); err != nil || strings.HasSuffix(event.Path, "stop") {
				failures[2], events = err, append(events, event.GetPath())
				return
			}
		}
	})
	Must(upload.Write(content[:len(content)/2]))
	open.Wait()
	Sh(t, sb, "until [ -e /tmp/connected ]; do sleep .02; done")

	child := fork(t, sb, 1, hutch.ForkOptions{})[0]
	Must(sb.Snapshot(t.Context(), unique("s"), hutch.SnapshotOptions{Memory: new(false)}))
	fork(t, sb, 1, hutch.ForkOptions{})

	Must(upload.Write(content[len(content)/2:]))
	OK(t, upload.Close())
	Sh(t, sb, "touch /tmp/stop")
	Equal(t, "the download", sha256.Sum256(Must(io.ReadAll(download))), sha256.Sum256(content))
	calls.Wait()
	Equal(t, "failures", fmt.Sprint(failures, events), "[<nil> <nil> <nil>] [/tmp/stop]")
	Sh(t, sb, "cmp up down")
	numbers := strings.Fields(lines.String())
	for i, number := range numbers[:len(numbers)-1] {
		Equal(t, "line", number, fmt.Sprint(i+1))
	}
	Equal(t, "its own connection", numbers[len(numbers)-1], "HTTP/")
	Equal(t, "half an upload in the child", Sh(t, child, "ls"), "down")
}

func TestNamedSnapshots(t *testing.T) {
	Parallel(t)
	sb, name := create(t, hutch.Options{Env: map[string]string{"A": "a", "B": "b"}, Network: &hutch.Rules{Allow: []string{"one.test"}}}), unique("s")
	StartCounter(t, sb)
	hostname := Sh(t, sb, "echo then >note; hostname")
	snapshot := Must(sb.Snapshot(t.Context(), " "+strings.ToUpper(name), hutch.SnapshotOptions{}))
	Equal(t, "snapshot", fmt.Sprint(snapshot.Name, " ", snapshot.Kept, " ", snapshot.Stored, " ", snapshot.SizeBytes > 0), name+" "+copied+" true true")
	Refused(t, Err(sb.Snapshot(t.Context(), name, hutch.SnapshotOptions{})), "name_taken")
	Refused(t, Err(sb.Snapshot(t.Context(), "../x", hutch.SnapshotOptions{})), "invalid_argument")
	Equal(t, "the list", collect(t, dev.Client.Snapshots(t.Context(), sb.ID))[0].Id, snapshot.Id)

	then := "then\n" + map[string]string{"files": "gone", "memory": "1"}[copied]
	for _, paused := range []bool{false, true} {
		if Sh(t, sb, "echo now >note; "+CountScript); paused {
			pause(t, sb, hutch.PauseOptions{})
		}
		Equal(t, "restored", Must(sb.RollBack(t.Context(), name, hutch.RollBackOptions{})).Restored, copied)
		Equal(t, "rolled back", Sh(t, sb, "hostname; cat note; "+CountScript), hostname+"\n"+then)
	}
	OK(t, sb.Terminate(t.Context()))

	other := create(t, hutch.Options{Snapshot: name, Env: map[string]string{"B": "own"}})
	Equal(t, "a new one", Sh(t, other, "echo $A $B; cat note; "+CountScript), "a own\n"+then)
	Equal(t, "its rules and its name", fmt.Sprint(info(t, other).Network.Allow, Sh(t, other, "hostname") == hostname), "[one.test] false")
	Refused(t, Err(other.RollBack(t.Context(), name, hutch.RollBackOptions{})), "invalid_argument")
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Snapshot: name, MemoryMiB: 512})), "invalid_argument")
	OK(t, dev.Client.DeleteSnapshot(t.Context(), snapshot.Id))
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Snapshot: name})), "snapshot_not_found")
	Equal(t, "it outlives its snapshot", Sh(t, other, "cat note"), "then")
}

func TestCopiesOfSecretsTakeConsent(t *testing.T) {
	Parallel(t)
	value := unique("value-")
	brokered := create(t, hutch.Options{Network: &hutch.Rules{Allow: []string{"one.test"}}, Secrets: []hutch.Loan{hutch.Inline("KEY", value, hutch.Hosts("one.test"))}})
	placeholder := Sh(t, brokered, "echo $KEY")
	Sh(t, fork(t, brokered, 1, hutch.ForkOptions{})[0], `curl -s https://one.test/ -H "Authorization: Bearer `+placeholder+`"`)
	Equal(t, "a fork uses a brokered one", len(outside.Seen(value)), 1)

	// To have had the value is enough.
	Must(brokered.Lend(t.Context(), hutch.Inline("PLAIN", value, &hutch.SecretPolicy{Mode: "delivered"})))
	Sh(t, brokered, "echo $PLAIN >copy")
	OK(t, brokered.Withdraw(t.Context(), "PLAIN"))
	Refused(t, Err(brokered.Fork(t.Context(), 1, hutch.ForkOptions{})), "secrets_not_inherited")
	child := fork(t, brokered, 1, hutch.ForkOptions{InheritSecrets: true})[0]
	Refused(t, Err(child.Fork(t.Context(), 1, hutch.ForkOptions{})), "secrets_not_inherited")
	Equal(t, "records", query(t, `SELECT string_agg(details->>'inherit_secrets', ' ' ORDER BY seq) FROM `+Records+`
		WHERE sandbox_id = $1 AND action = 'sandbox.fork' AND outcome = 'intent'`, brokered.ID), "false false true")

	name := unique("s")
	Equal(t, "has_secrets", Must(child.Snapshot(t.Context(), name, hutch.SnapshotOptions{})).HasSecrets, true)
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Snapshot: name})), "secrets_not_inherited")
	Refused(t, Err(child.RollBack(t.Context(), name, hutch.RollBackOptions{})), "secrets_not_inherited")
	Equal(t, "with consent", Sh(t, create(t, hutch.Options{Snapshot: name, InheritSecrets: true}), "cat copy"), value)
}

func TestASnapshotIsOnlyForThoseWhoCouldUseItsSandbox(t *testing.T) {
	OnOneRuntime(t)
	Parallel(t)
	key := func(scopes ...string) (string, *hutch.Client) {
		credential, secret, err := dev.Admin.CreateCredential(t.Context(), hutch.Key, hutch.CredentialOptions{Name: "k", Scopes: scopes})
		OK(t, err)
		return credential.Id, Client(t, dev.URL, secret)
	}
	id, permitted := key(controlplane.AgentPermissions...)
	_, stranger := key(controlplane.AgentPermissions...)
	_, creator := key("sandbox.create")
	Must(dev.Admin.PutSecret(t.Context(), hutch.SecretName{Name: "ONLY"}, "a long value", &hutch.SecretPolicy{Hosts: []string{"one.test"}, Keys: []string{id}}))
	sb, name := Create(t, permitted, hutch.Options{DiskMiB: 64, Secrets: []hutch.Loan{{Name: "ONLY"}}}), unique("s")
	Must(sb.Snapshot(t.Context(), name, hutch.SnapshotOptions{}))
	Refused(t, Err(stranger.Create(t.Context(), hutch.Options{Snapshot: name})), "secret_forbidden")
	Refused(t, Err(stranger.Sandbox(sb.ID).Fork(t.Context(), 1, hutch.ForkOptions{})), "secret_forbidden")
	Refused(t, Err(creator.Create(t.Context(), hutch.Options{Snapshot: name})), "permission_denied")
	Refused(t, Err(creator.Sandbox(sb.ID).Fork(t.Context(), 1, hutch.ForkOptions{})), "permission_denied")
	query(t, "INSERT INTO projects SELECT org_id, 'other' FROM credentials WHERE id = $1 RETURNING name", id)
	elsewhereID, elsewhere := key(controlplane.AgentPermissions...)
	query(t, "UPDATE credentials SET project = 'other' WHERE id = $1 RETURNING id", elsewhereID)
	Refused(t, Err(elsewhere.Create(t.Context(), hutch.Options{Snapshot: Must(permitted.Snapshot(t.Context(), name)).Id})), "snapshot_not_found")
	Equal(t, "its loans", info(t, Create(t, permitted, hutch.Options{Snapshot: name})).Secrets[0].Name, "ONLY")
}
