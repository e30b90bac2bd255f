package survival

import (
	"bytes"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// emptyCluster has a database without tables, and the keys and the operator's token of another.
func emptyCluster(t *testing.T, of *cluster) *cluster {
	c := &cluster{t: t, dir: tempDir(t), nodeAddress: FreeAddress(), token: of.token}
	database := Must(postgres.Start(t.Context(), c.path("postgres")))
	t.Cleanup(func() { OK(t, database.Stop()) })
	c.ownerURL, c.env = database.URL, []string{"HUTCH_DATABASE_URL=" + database.AppURL}
	c.save("keys.json", string(Must(os.ReadFile(of.path("keys.json")))))
	return c
}

func (c *cluster) restore(dir string, flags ...string) string {
	c.t.Helper()
	replicas := c.env
	defer func() { c.env = replicas }()
	c.env = append([]string{"HUTCH_DATABASE_OWNER_URL=" + c.ownerURL}, c.env...)
	return c.admin(append([]string{"restore", dir, "--keys", c.path("keys.json"), "--store", c.path("store")}, flags...)...)
}

// newStoredCluster has one replica, and a store of its own.
func newStoredCluster(t *testing.T) *cluster {
	c := newCluster(t)
	for _, replica := range c.replicas {
		OK(t, replica.Stop())
	}
	c.replicas[0], c.urls[0] = c.serve("--min-tier", "kernel", "--store", c.path("store"))
	return c
}

func TestABackupRestoresIntoAnEmptyInstallation(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	ctx, old := t.Context(), newStoredCluster(t)
	client := old.client(old.urls[0], old.token)
	Must(client.PutSecret(ctx, hutch.SecretName{Name: "KEY"}, "a value", &hutch.SecretPolicy{Mode: "delivered"}))
	Must(client.CreateVolume(ctx, "data", 64))
	options := small
	options.Workspace, options.Volumes = "work", []*hutch.VolumeMount{{Volume: "data"}}
	writer := Must(client.Create(ctx, options))
	Sh(t, writer, "echo committed >/workspace/a; echo saved >/mnt/data/a")
	OK(t, writer.Terminate(ctx))
	running := Must(client.Create(ctx, small))
	Sh(t, running, "echo snapshot >note")
	Must(running.Snapshot(ctx, "named", hutch.SnapshotOptions{}))
	asleep := paused(t, client, small, hutch.PauseOptions{})
	Eventually(t, "the pause is stored", func() bool { return Must(asleep.Info(ctx)).Pause.GetStored() })
	kept, key := old.save("kept", old.auditCLI(old.urls[0], true, "checkpoint")), Must(client.AuditKey(ctx))

	dir := old.path("backup")
	Contains(t, old.admin("backup", dir, "--keys", old.path("keys.json"), "--store", old.path("store")),
		"keys.json and the wrapping keys are not in it", "or whose pauses were not stored yet: 1", "base@")
	Contains(t, old.admin("verify-backup", dir), "intact")
	Must(client.CreateWorkspace(ctx, "later"))

	c := emptyCluster(t, old)
	Contains(t, c.restore(dir), "Nodes that were revoked, so add new ones: 1")
	c.admin("add-node", "--keys", c.path("keys.json"), "new", c.nodeAddress, c.path("node.pem"))
	c.startNode("--halt-on-exit", "--pool-size", "0")
	t.Cleanup(func() { OK(t, c.node.Stop()) })
	replica, url := c.serve("--min-tier", "kernel", "--store", c.path("store"))
	client = c.client(url, c.token)
	Equal(t, "a warning of a role with too many rights", strings.Contains(replica.Output(), "could change audit records"), false)

	Contains(t, c.auditCLI(url, true, "verify", "--key", key, "--checkpoint", kept), "Records 1 to", "match the kept checkpoint")
	Contains(t, c.auditCLI(url, true, "export"), `"action":"installation.backup"`, `"action":"installation.restored"`)
	Equal(t, "the paused sandbox", Sh(t, client.Sandbox(asleep.ID), "cat note"), "work")
	var file bytes.Buffer
	OK(t, client.ReadRevisionFile(ctx, "work", "", "a", &file))
	Equal(t, "the workspace's file", file.String(), "committed\n")
	options.Secrets = []hutch.Loan{{Name: "KEY"}}
	Equal(t, "the workspace, the volume and the secret", Sh(t, Create(t, client, options), "cat /workspace/a /mnt/data/a; echo $KEY"), "committed\nsaved\na value")
	Equal(t, "the snapshot", Sh(t, Create(t, client, hutch.Options{Snapshot: "named"}), "cat note"), "snapshot")
	lost := client.Sandbox(running.ID)
	Eventually(t, "the one that ran is lost", func() bool { return Must(lost.Info(ctx)).Loss != nil })
	Must(lost.Restore(ctx, hutch.RestoreOptions{}))
	Equal(t, "that one, from its snapshot", Sh(t, lost, "cat note"), "snapshot")
	Refused(t, Err(client.Workspace(ctx, "later")), "workspace_not_found")
	Equal(t, "the original's sandbox, which the copy leaves alone", Sh(t, running, "cat note"), "snapshot")
}

func TestARestoreCanKeepItsNodes(t *testing.T) {
	Slow(t)
	parallel(t)
	ctx, old := t.Context(), newStoredCluster(t)
	client := old.client(old.urls[0], old.token)
	options := small
	options.Network = hutch.Allow("a.test")
	sb := Must(client.Create(ctx, options))
	dir := old.path("backup")
	old.admin("backup", dir, "--keys", old.path("keys.json"), "--store", old.path("store"))

	// Rules and epochs go on past those of the backup.
	for range 3 {
		Must(sb.SetNetwork(ctx, hutch.Allow("b.test")))
		Must(sb.Pause(ctx, hutch.PauseOptions{}))
		Sh(t, sb, "echo later >note")
	}
	OK(t, old.replicas[0].Stop())

	c := emptyCluster(t, old)
	c.restore(dir, "--keep-nodes")
	_, url := c.serve("--min-tier", "kernel", "--store", c.path("store"))
	sb = c.client(url, c.token).Sandbox(sb.ID)
	Equal(t, "its files", Sh(t, sb, "cat note"), "later")
	Eventually(t, "the backup's rules hold", func() bool { return reaches(t, sb, "a.test") && !reaches(t, sb, "b.test") })
	Must(sb.Pause(ctx, hutch.PauseOptions{}))
	Equal(t, "after a pause", Sh(t, sb, "cat note"), "later")
	OK(t, sb.Terminate(ctx))
}

func TestABackupGoesToS3AndBack(t *testing.T) {
	Slow(t)
	parallel(t)
	endpoint, _ := StartS3(t, 8360)
	bucket := s3.New(s3.Options{
		BaseEndpoint: new(endpoint), UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider("key", "secret", ""), HTTPClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	})
	ctx, old := t.Context(), newStoredCluster(t)
	options := small
	options.Workspace = "work"
	writer := Must(old.client(old.urls[0], old.token).Create(ctx, options))
	Sh(t, writer, "echo committed >/workspace/a")
	OK(t, writer.Terminate(ctx))
	old.admin("backup", old.path("backup"), "--keys", old.path("keys.json"), "--store", old.path("store"))
	Eventually(t, "S3 takes objects", func() bool {
		_, _ = bucket.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new("hutch")})
		return Err(bucket.PutObject(ctx, &s3.PutObjectInput{Bucket: new("hutch"), Key: new("site-2/probe"), Body: strings.NewReader(strings.Repeat("x", 100_000))})) == nil
	})

	c := emptyCluster(t, old)
	c.env = append(c.env, "HUTCH_DATABASE_OWNER_URL="+c.ownerURL,
		"AWS_ENDPOINT_URL="+endpoint, "AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret", "AWS_EC2_METADATA_DISABLED=true")
	keys := "--keys=" + c.path("keys.json")
	c.adminRefuses(`the store is not empty, as it has "probe"`, "restore", old.path("backup"), keys, "--store=s3://hutch/site-2")
	c.admin("restore", old.path("backup"), keys, "--store=s3://hutch/site")
	c.admin("backup", c.path("backup"), keys, "--store=s3://hutch/site")

	// The last step is into the directory of a `hutch dev`.
	dev := c.path("dev")
	OK(t, os.Mkdir(dev, 0o700))
	c.save("dev/keys.json", string(Must(os.ReadFile(c.path("keys.json")))))
	c.admin("restore", c.path("backup"), "--data-dir", dev)
	address := FreeAddress()
	p := Must(DataDir(dev).Start(testhost.Bin(), address, outside.Flags()...))
	t.Cleanup(func() { OK(t, p.Stop()) })
	Equal(t, "the workspace", Sh(t, Create(t, c.client("http://"+address, c.token), options), "cat /workspace/a"), "committed")
	c.adminRefuses("is running in", "restore", c.path("backup"), "--data-dir", dev)
}
