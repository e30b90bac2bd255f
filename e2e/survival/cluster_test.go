package survival

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/controlplane/keyring"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/box"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	"hutch.dev/hutch/proto/hutch/node/v1/nodev1connect"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestTwoReplicas(t *testing.T) {
	Long(t)
	parallel(t)
	c := newCluster(t)
	sb := Must(c.clients[0].Create(t.Context(), hutch.Options{IdempotencyKey: "k"}))
	there := c.clients[1].Sandbox(sb.ID)
	Equal(t, "state at the other", Must(there.Info(t.Context())).State, "running")
	Equal(t, "a repeat at the other", Must(c.clients[1].Create(t.Context(), hutch.Options{IdempotencyKey: "k"})).ID, sb.ID)

	key, secret, err := c.client(c.urls[0], c.token).CreateCredential(t.Context(), hutch.Key, hutch.CredentialOptions{Name: "doomed"})
	OK(t, err)
	doomed := c.client(c.urls[1], secret)
	Must(doomed.WhoAmI(t.Context()))
	OK(t, c.client(c.urls[0], c.token).RevokeCredential(t.Context(), hutch.Key, key.Id))
	time.Sleep(time.Second) // The promise itself: waiting longer could only help.
	Refused(t, Err(doomed.WhoAmI(t.Context())), "unauthenticated")

	// A stream that loses its replica goes on at the other, with nothing run twice or lost.
	command := hutch.Command{ID: "s", Shell: "echo one; until [ -e go ]; do sleep .02; done; echo two"}
	var text bytes.Buffer
	out := &hutch.Output{Stdout: writerFunc(func(p []byte) (int, error) {
		c.replicas[0].Kill()
		return text.Write(p)
	})}
	Refused(t, Err(sb.Stream(t.Context(), command, out)), hutch.ConnectionFailed)
	Sh(t, there, "touch go")
	Must(there.Stream(t.Context(), command, out))
	Equal(t, "output", text.String(), "one\ntwo\n")
	OK(t, there.Terminate(t.Context()))
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestWhileTheNodeIsAway(t *testing.T) {
	Long(t)
	parallel(t)
	c := newCluster(t)
	client := c.clients[0]
	kept, doomed := Must(client.Create(t.Context(), hutch.Options{})), Must(client.Create(t.Context(), hutch.Options{}))
	Sh(t, kept, "sleep 1000 &")
	OK(t, c.node.Stop())

	Equal(t, "retryable", Refused(t, Err(kept.Exec(t.Context(), hutch.Argv("true"))), "node_unavailable").Retryable, true)
	Refused(t, Err(client.Create(t.Context(), hutch.Options{IdempotencyKey: "k"})), "node_unavailable")
	OK(t, doomed.Terminate(t.Context()))
	Equal(t, "state", Must(doomed.Info(t.Context())).State, "terminating")

	c.startNode("--max-sandboxes", "2")
	Equal(t, "processes that outlived the node", Sh(t, kept, "pgrep -c sleep"), "1")
	Eventually(t, "it is freed", func() bool { return Must(doomed.Info(t.Context())).State == "terminated" })
	Eventually(t, "the failed create can be repeated", func() bool { return Err(client.Create(t.Context(), hutch.Options{IdempotencyKey: "k"})) == nil })
	Refused(t, Err(client.Create(t.Context(), hutch.Options{})), "no_capacity")

	// A node that comes back with an empty disk.
	c.node.Kill()
	c.startNode("--halt-on-exit")
	OK(t, errors.Join(c.node.Stop(), os.RemoveAll(c.path("node"))))
	c.startNode()
	Eventually(t, "the loss is noticed", func() bool { return Must(kept.Info(t.Context())).EndReason == "lost" })
}

func TestServeKeepsItsFloorAndItsKeys(t *testing.T) {
	Long(t)
	parallel(t)
	c := newCluster(t)
	_, strict := c.serve()
	if err := Err(c.client(strict, c.token).Create(t.Context(), hutch.Options{})); testhost.Runtime() == box.Firecracker {
		OK(t, err)
	} else {
		Contains(t, Refused(t, err, "tier_unavailable").Text(), "hardware-kvm", "--min-tier")
	}
	_, gatewayOnly := c.serve("--only", "gateway", "--min-tier", "kernel")
	Must(c.client(gatewayOnly, c.token).Create(t.Context(), hutch.Options{}))

	const warning = "could change audit records"
	Equal(t, "a warning to the restricted role", strings.Contains(c.replicas[0].Output(), warning), false)
	restricted := c.env
	c.env = []string{"HUTCH_DATABASE_URL=" + c.ownerURL}
	asOwner, url := c.serve()
	Contains(t, asOwner.Output(), warning)
	Must(c.client(url, c.token).VerifyAudit(t.Context(), ""))
	c.env = restricted

	c.admin("create-keys", c.path("other.json"))
	other := Must(Start(testhost.Bin(), c.path("other.log"), c.env, "serve", "--keys", c.path("other.json"), "--listen", "127.0.0.1:0"))
	Contains(t, other.Await(func() bool { return false }).Error(), "not the one that this database was set up with")
}

func TestANodeAnswersItsControlPlaneAlone(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	c := newCluster(t)
	ours, theirs := Must(keyring.Load(c.path("keys.json"))).Authority, Must(pki.NewAuthority())
	ask := func(change func(*tls.Config)) error {
		config := Must(ours.IssueControlPlane()).ClientConfig("one")
		change(config)
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		return Err(nodev1connect.NewNodeServiceClient(client, "https://"+c.nodeAddress).GetStatus(t.Context(), &nodev1.GetStatusRequest{}))
	}
	as := func(identity pki.Identity) func(*tls.Config) {
		return func(config *tls.Config) {
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return &identity.ClientConfig("one").Certificates[0], nil
			}
		}
	}
	OK(t, ask(as(Must(ours.IssueControlPlane()))))
	for name, change := range map[string]func(*tls.Config){
		"no certificate":             func(config *tls.Config) { config.Certificates = nil },
		"another authority's":        as(Must(theirs.IssueControlPlane())),
		"another node's":             as(Must(ours.IssueNode("two"))),
		"TLS 1.2":                    func(config *tls.Config) { config.MinVersion, config.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 },
		"a node that is not the one": func(config *tls.Config) { config.ServerName = ours.ClientConfig("two").ServerName },
	} {
		if ask(change) == nil {
			t.Errorf("%s was let through", name)
		}
	}
}

// peakMiB returns the most memory that a process has had since the last call.
func peakMiB(pid int) int {
	status := Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0o600)
	return Must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))) / 1024
}

func TestLargeTransfersTakeFlatMemory(t *testing.T) {
	Slow(t)
	size := int64(testhost.Bulk(300)) << 20
	c := newCluster(t)
	sb := Create(t, c.clients[0], hutch.Options{MemoryMiB: 128})
	processes := map[int]string{os.Getpid(): "client", c.replicas[0].PID(): "replica", c.node.PID(): "node"}
	for _, p := range testhost.Descendants(c.node.PID()) {
		// Another runtime's processes hold the sandbox's page cache too.
		if p.Name == "hutch-guest" {
			processes[p.PID] = p.Name
		}
	}
	before := map[int]int{}
	for pid := range processes {
		peakMiB(pid)
		before[pid] = peakMiB(pid)
	}

	sent, received, streamed := crc32.NewIEEE(), crc32.NewIEEE(), crc32.NewIEEE()
	block := []byte(strings.Repeat(rand.Text(), 4033))
	content := io.LimitReader(readerFunc(func(p []byte) (int, error) { return copy(p, block), nil }), size)
	Equal(t, "size", Must(sb.Files.Write(t.Context(), "tree/big", io.TeeReader(content, sent), 0)).Size, size)
	body := Must(sb.Files.Open(t.Context(), "tree/big"))
	Must(io.Copy(received, body))
	body.Close()
	Must(sb.Stream(t.Context(), hutch.Argv("cat", "tree/big"), &hutch.Output{Stdout: streamed}))
	Equal(t, "checksums", []uint32{received.Sum32(), streamed.Sum32()}, []uint32{sent.Sum32(), sent.Sum32()})
	OK(t, sb.Files.DownloadTree(t.Context(), "tree", c.path("tree")))
	OK(t, sb.Files.UploadTree(t.Context(), c.path("tree"), "copy"))
	Sh(t, sb, "cmp tree/big copy/big")

	for pid, name := range processes {
		if grown := peakMiB(pid) - before[pid]; grown > 64 {
			t.Errorf("the %s grew by %d MiB", name, grown)
		}
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
