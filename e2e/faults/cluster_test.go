package faults

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/box"
)

// publicURL has the name that the world has a certificate for.
const publicURL = "https://own.test"

// With a total and with payments, a create reserves, and usage reaches a ledger.
const plans = `version: 1
plans: [{name: free, limits: {sandboxes: 100, storage_mib: 1000000}}]
`

// cluster is two replicas, three nodes, PostgreSQL and S3.
type cluster struct {
	*network
	database database
	store    store
	replicas []*server
	nodes    []*server
	witness  *witness
	orgs     []*org
	// beforeNodes is what the host had before any node ran.
	beforeNodes testhost.State
}

// server is a replica or a node.
type server struct {
	*service
	// bin has its programs. It and flags change only while the server is down.
	bin     string
	flags   []string
	runtime string
}

func needStore(r *trial) {
	if _, err := exec.LookPath("weed"); err != nil {
		fmt.Printf("SKIPPED, NOT TESTED: %s, as SeaweedFS's weed is not on PATH. `./task test` installs it where micromamba is.\n", r.t.Name())
		r.t.Skip()
	}
}

// startCluster runs the Hutch in bin. The last node has gVisor, whose memory depends on its build.
func startCluster(r *trial, bin string) *cluster {
	c := &cluster{network: newNetwork(r), witness: startWitness(r)}
	add := func(name, banner string) *service {
		return &service{trial: r, host: c.addHost(), name: name, banner: banner}
	}
	c.database, c.store = database{add("postgres", "")}, store{add("store", "")}
	for _, name := range []string{"first", "second"} {
		c.replicas = append(c.replicas, &server{service: add(name, "running at"), bin: bin})
	}
	for _, name := range []string{"one", "two", "three"} {
		c.nodes = append(c.nodes, &server{service: add(name, "listening on"), bin: bin, runtime: testhost.Runtime()})
	}
	if _, err := exec.LookPath("runsc"); err == nil {
		c.nodes[2].runtime = box.GVisor
	} else {
		fmt.Println("NOT TESTED: an upgrade of gVisor, as runsc is not on PATH. `./task test` builds it.")
	}
	outside.Point("own.test", c.replicas[0].address, c.replicas[1].address)
	check(os.WriteFile(c.path("plans.yaml"), []byte(plans), 0o600))
	c.together(c.store.start, func() {
		c.database.start()
		c.admin(bin, "migrate")
		c.admin(bin, "create-keys", c.path("keys.json"))
		each(r, c.replicas, c.startReplica)
		c.signUp()
	}, func() { each(r, c.nodes, func(n *server) { mountFilesystem(r, n.dataDir()) }) })
	c.beforeNodes = testhost.Snapshot()
	each(r, c.nodes, c.startNode)
	for i := range c.replicas {
		c.await("each replica knows each node", func() bool {
			placement, _ := c.orgs[0].at(i).Placement(r.t.Context())
			return len(placement.GetNodeKinds()) == len(c.nodes)
		})
	}
	c.cleanUp(func() {
		if r.t.Failed() {
			c.database.dump()
		}
	})
	return c
}

func (c *cluster) program(bin string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(bin, "hutch"), args...)
	cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH")}
	if args[0] != "node" {
		cmd.Env = append(cmd.Env, "HUTCH_DATABASE_URL="+c.database.url("hutch_app"), "AWS_ENDPOINT_URL="+c.store.endpoint(),
			"AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret", "AWS_EC2_METADATA_DISABLED=true")
	}
	return cmd
}

func (c *cluster) admin(bin string, args ...string) string {
	cmd, complaints := c.program(bin, append([]string{"admin"}, args...)...), &bytes.Buffer{}
	if cmd.Stderr = complaints; args[0] == "migrate" {
		cmd.Env = append(cmd.Env, "HUTCH_DATABASE_OWNER_URL="+c.database.url("hutch"))
	}
	out, err := cmd.Output()
	if err != nil {
		c.fatalf("hutch admin %s: %v\n%s", strings.Join(args, " "), err, complaints)
	}
	return string(out)
}

func (c *cluster) planeFlags() []string {
	return []string{"--keys", c.path("keys.json"), "--store", "s3://" + bucket + "/" + storePrefix}
}

func (c *cluster) startReplica(r *server) {
	// Nothing here calls for Stripe, so any server stands in for it.
	r.flags = slices.Concat(c.planeFlags(), outside.Flags(), []string{
		"--listen", ":443", "--public-url", publicURL, "--tls-cert", filepath.Join(outside.Dir, "own.pem"),
		"--min-tier", "kernel", "--plans", c.path("plans.yaml"), "--stripe-url", "http://stripe.test",
	})
	if r.bin != previousBin() {
		r.flags = append(r.flags, "--lost-after", fmt.Sprint(*lease*3/4))
	}
	r.command = func() (*exec.Cmd, error) {
		cmd := c.program(r.bin, append([]string{"serve"}, r.flags...)...)
		cmd.Env = append(cmd.Env, "HUTCH_STRIPE_KEY=sk_test_faults", "HUTCH_STRIPE_WEBHOOK_SECRET=whsec_faults")
		return cmd, nil
	}
	r.start()
	c.cleanUp(func() { _ = r.stop(syscall.SIGKILL) })
	r.awaitReady()
}

func (c *cluster) startNode(n *server) {
	address, secret := n.address+":8443", c.path(n.name+".secret")
	about := []string{"--keys", c.path("keys.json"), "--label", "node=" + n.name, "--label", "runtime=" + n.runtime}
	n.flags = append(outside.Flags(), "--data-dir", n.nodeDir(), "--listen", address, "--runtime", n.runtime, "--pool-size", "1", "--pool-budget", "2")
	if n.bin == previousBin() {
		c.admin(n.bin, append([]string{"add-node", n.name, address, secret}, about...)...)
		n.flags = append(n.flags, "--identity", secret)
	} else {
		check(os.WriteFile(secret, []byte(c.admin(n.bin, append([]string{"join-token", "--name", n.name, "--max-tier", "hardware-kvm"}, about...)...)), 0o600))
		n.flags = append(n.flags, "--join", publicURL, "--join-token-file", secret, "--lease", lease.String())
	}
	var halting atomic.Bool
	n.command = func() (*exec.Cmd, error) {
		return c.program(n.bin, append([]string{"node", fmt.Sprint("--halt-on-exit=", halting.Load())}, n.flags...)...), nil
	}
	n.start()
	c.cleanUp(func() {
		if _ = n.stop(syscall.SIGKILL); len(Must(filepath.Glob(n.nodeDir()+"/boxes/*"))) > 0 {
			halting.Store(true)
			n.start()
			defer n.stop(syscall.SIGTERM) //nolint:errcheck // What it leaves is found at the package's end.
			n.awaitReady()
		}
	})
	n.awaitReady()
}

func (n *server) nodeDir() string { return filepath.Join(n.dataDir(), "node") }

// restart stops a server as an operator would, and starts the one in bin. It doesn't wait for that.
func (s *server) restart(bin string) {
	s.turn.Lock()
	defer s.turn.Unlock()
	s.awaitReady()
	if err := s.stop(syscall.SIGTERM); err != nil {
		out := s.output()
		s.errorf("%s did not stop cleanly (%v):\n%s", s.name, err, out[max(0, len(out)-2000):])
	}
	s.bin = bin
	s.start()
}

func (c *cluster) awaitServices() {
	c.database.awaitReady()
	c.store.awaitReady()
	for _, s := range slices.Concat(c.replicas, c.nodes) {
		s.awaitReady()
	}
}

// nodeOf asks the database, as the API doesn't say.
func (c *cluster) nodeOf(sandboxID string) *server {
	name := c.database.query("SELECT node FROM sandboxes WHERE id = $1", sandboxID)[0]
	return c.nodes[slices.IndexFunc(c.nodes, func(n *server) bool { return n.name == name })]
}

// collect has the store's garbage go as it would hours later.
func (c *cluster) collect(bin string) {
	c.admin(bin, append([]string{"collect", "--grace", "0s", "--keep-cached", "0s"}, c.planeFlags()...)...)
}
