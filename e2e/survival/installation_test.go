package survival

import (
	"crypto/rand"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// cluster is two replicas and a node, set up as docs/self-hosting.md says.
type cluster struct {
	t                *testing.T
	dir, nodeAddress string
	env              []string
	ownerURL         string
	node             *Process
	replicas         [2]*Process
	urls             [2]string
	// Each client has the same key, at one of the replicas.
	clients [2]*hutch.Client
	token   string
	// browser is the operator's.
	browser *http.Client
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *cluster) run(ready string, args ...string) *Process {
	c.t.Helper()
	p := Must(Start(testhost.Bin(), c.path(rand.Text()+".log"), c.env, args...))
	OK(c.t, p.AwaitOutput(ready))
	return p
}

// tryAdmin returns what `hutch admin` prints.
func (c *cluster) tryAdmin(args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), append([]string{"admin"}, args...)...)
	cmd.Env = c.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (c *cluster) admin(args ...string) string {
	c.t.Helper()
	out, err := c.tryAdmin(args...)
	if err != nil {
		c.t.Fatalf("%v: %s", err, out)
	}
	return out
}

func (c *cluster) startNode(flags ...string) {
	flags = append(flags, outside.Flags()...)
	c.node = c.run("listening", append([]string{"node", "--identity", c.path("node.pem"), "--data-dir", c.path("node"), "--listen", c.nodeAddress, "--runtime", testhost.Runtime()}, flags...)...)
}

func (c *cluster) serve(flags ...string) (*Process, string) {
	address, flags := FreeAddress(), append(flags, outside.Flags()...)
	p := c.run("running at", append([]string{"serve", "--keys", c.path("keys.json"), "--listen", address}, flags...)...)
	c.t.Cleanup(func() { OK(c.t, p.Stop()) })
	return p, "http://" + address
}

func (c *cluster) client(url, credential string) *hutch.Client { return Client(c.t, url, credential) }

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, dir: tempDir(t), nodeAddress: FreeAddress()}
	database := Must(postgres.Start(t.Context(), c.path("postgres")))
	t.Cleanup(func() { OK(t, database.Stop()) })
	c.ownerURL = database.URL
	c.env = []string{"HUTCH_DATABASE_URL=" + database.AppURL, "HUTCH_DATABASE_OWNER_URL=" + database.URL}
	c.admin("migrate")
	c.env = c.env[:1]
	c.admin("create-keys", c.path("keys.json"))
	c.admin("add-node", "--keys", c.path("keys.json"), "one", c.nodeAddress, c.path("node.pem"))
	c.startNode()
	t.Cleanup(func() {
		c.node.Kill()
		c.startNode("--halt-on-exit")
		OK(t, c.node.Stop())
	})
	for i := range c.replicas {
		c.replicas[i], c.urls[i] = c.serve("--min-tier", "kernel", "--preview-url", "https://preview.test")
	}

	// The link that one replica printed works at the other.
	OK(t, c.replicas[0].AwaitOutput("token="))
	var key string
	key, c.token, c.browser = SignUp(t, c.urls[1], "operator@example.com", FindSecret("setup", c.replicas[0].Output()))
	c.clients = [2]*hutch.Client{c.client(c.urls[0], key), c.client(c.urls[1], key)}
	return c
}

// signUp returns a key and a personal token of a new person's org.
func (c *cluster) signUp(email string) (key, token string) {
	key, token, _ = SignUp(c.t, c.urls[1], email, "")
	return key, token
}
