package survival

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/identity"
	hutch "hutch.dev/hutch/sdk/go"
)

// launchNode starts a real node, whose identity is in its directory.
func (c *bareCluster) launchNode(flags ...string) *Process {
	args := slices.Concat([]string{"node", "--data-dir", c.path("node"), "--runtime", testhost.Runtime(), "--listen", "127.0.0.1:0"}, outside.Flags(), flags)
	return Must(Start(testhost.Bin(), c.path(rand.Text()+".log"), nil, args...))
}

// runNode has the test end all of its sandboxes.
func (c *bareCluster) runNode(flags ...string) {
	c.t.Helper()
	if c.node == nil {
		c.t.Cleanup(func() {
			c.node.Kill()
			c.runNode("--halt-on-exit")
			OK(c.t, c.node.Stop())
		})
	}
	c.node = c.launchNode(flags...)
	OK(c.t, c.node.AwaitOutput("listening"))
}

func (c *bareCluster) tokenFile(flags ...string) string {
	path := c.path(rand.Text())
	OK(c.t, os.WriteFile(path, []byte(c.admin(append([]string{"join-token", "--keys", c.path("keys.json"), "--max-tier", "hardware-kvm"}, flags...)...)), 0o600))
	return path
}

func failure(p *Process) string { return p.Await(func() bool { return false }).Error() }

// echo opens a connection to a sandbox's port, over its replica's trunk to the node, and returns what tries it.
func echo(t *testing.T, sb *hutch.Sandbox) func() error {
	Sh(t, sb, `python3 -c 'import socket; c = socket.create_server(("", 7000)); open("up", "w"); c = c.accept()[0]
while b := c.recv(1): c.send(b)' >/dev/null 2>&1 & until [ -e up ]; do sleep .02; done`)
	conn := Must(sb.Dial(t.Context(), 7000))
	t.Cleanup(func() { conn.Close() })
	return func() error {
		_, err := conn.Write([]byte{1})
		return errors.Join(err, Err(io.ReadFull(conn, make([]byte, 1))))
	}
}

func (c *bareCluster) awaitAnswer(sb *hutch.Sandbox) {
	c.t.Helper()
	Eventually(c.t, "the sandbox answers", func() bool { return Err(sb.Exec(c.t.Context(), hutch.Argv("true"))) == nil })
}

func TestANodeJoinsMovesAndIsRevoked(t *testing.T) {
	Long(t)
	parallel(t)
	c, ctx := newBareCluster(t), t.Context()
	file := c.tokenFile("--label", "is=one")
	c.runNode("--join", c.urls[0], "--join-token-file", file, "--name", "One.Example")
	Contains(t, c.node.Output(), "This is node one-example", "allowed the tier hardware-kvm")
	sb := c.createOn(c.clients[1], "one", hutch.Options{})
	Sh(t, sb, "sleep 1000 &")

	// It comes back at another port, without its token.
	c.node.Kill()
	OK(t, os.Remove(file))
	c.runNode("--join", c.urls[1], "--join-token-file", file)
	c.awaitAnswer(sb)
	Equal(t, "processes that outlived it", Sh(t, sb, "pgrep -c sleep"), "1")

	ping, started, streamed := echo(t, sb), make(chan struct{}), make(chan error, 1)
	go func() {
		streamed <- Err(sb.Stream(ctx, hutch.Shell("echo; sleep 1000"), &hutch.Output{Stdout: writerFunc(func(p []byte) (int, error) {
			close(started)
			return len(p), nil
		})}))
	}()
	<-started
	Refused(t, c.operator.RemoveNode(ctx, "one-example"), "in_use")
	OK(t, ping())
	// At the other replica.
	Equal(t, "its sandboxes", Must(c.operator.RevokeNode(ctx, "one-example")), 1)
	Eventually(t, "the open connection is cut", func() bool { return ping() != nil })
	Equal(t, "the stream has failed", <-streamed != nil, true)
	for _, client := range c.clients {
		Equal(t, "a create fails", Err(client.Create(ctx, hutch.Options{})) != nil, true)
	}
	var trail strings.Builder
	Eventually(t, "all is in the operator's trail", func() bool {
		OK(t, c.operator.ExportAudit(ctx, hutch.AuditFilter{}, "", &trail))
		return strings.Contains(trail.String(), "operator.revoke_node")
	})
	Contains(t, trail.String(), "operator.create_join_token", "node.join", "node.renew", "node.move", "operator.remove_node")
}

func joinRefused(t *testing.T, err error, code fault.Code, words string) {
	t.Helper()
	if !fault.Is(err, code) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %s with %q", err, code, words)
	}
}

func TestJoinTokens(t *testing.T) {
	Slow(t)
	parallel(t)
	c, ctx := newBareCluster(t), t.Context()
	fresh, door := func() *standIn { return c.newStandIn("127.0.0.1") }, c.door(0)
	open := func() joining.Token { return c.joinToken("kernel", hutch.JoinOptions{}) }

	t.Run("work once, also in a race", func(t *testing.T) {
		token, errs := open(), make([]error, 8)
		var group sync.WaitGroup
		for i := range errs {
			s := fresh()
			group.Go(func() { errs[i] = s.join(c.door(i%2), token, "racer") })
		}
		group.Wait()
		errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
		Equal(t, "those that were refused", len(errs), 7)
		for _, err := range errs {
			joinRefused(t, err, fault.JoinRefused, "has been used")
		}
		Refused(t, Err(c.operator.WithdrawJoinToken(ctx, token.ID())), "in_use")
	})

	t.Run("can be repeated by the node whose answer was lost, and by nobody who saw that", func(t *testing.T) {
		token, s := open(), fresh()
		var seen joining.Request
		var told joining.Statement
		Equal(t, "a lost answer", s.join(func(ctx context.Context, request []byte) (joining.Answer, error) {
			OK(t, errors.Join(json.Unmarshal(request, &seen), json.Unmarshal(seen.Statement, &told), Err(door(ctx, request))))
			return joining.Answer{}, io.EOF
		}, token, "patient"), io.EOF)
		seed := strings.Split(token.Text().Reveal(), "_")[2]
		Equal(t, "the token is in the database or the trail", valueOf[bool](c,
			"EXISTS (SELECT FROM join_tokens t WHERE strpos(t::text, $1) > 0) OR EXISTS (SELECT FROM records r WHERE strpos(r::text, $1) > 0)", seed), false)

		// A proxy puts its own key in, and signs with that.
		public, private, _ := ed25519.GenerateKey(rand.Reader)
		told.Key = public
		var swapped joining.Request
		OK(t, json.Unmarshal(told.Sign(private, nil), &swapped))
		swapped.ByToken = seen.ByToken
		joinRefused(t, Err(door(ctx, Must(json.Marshal(swapped)))), fault.InvalidArgument, "signatures")
		joinRefused(t, fresh().join(door, token, "patient"), fault.JoinRefused, "has been used")

		Must(c.db.Exec(ctx, "UPDATE join_tokens SET expires_at = now() WHERE id = $1", token.ID()))
		s.keeper = Must(identity.Open(s.dir)) // As after kill -9.
		OK(t, s.join(c.door(1), token, "patient"))
		s.serve(t)
		Eventually(t, "a replica has reached it", func() bool { return valueOf[int64](c, "generation FROM nodes WHERE name = 'patient'") > 1 })
		joinRefused(t, Err(door(ctx, Must(json.Marshal(seen)))), fault.JoinRefused, "has been used")
	})

	t.Run("name the authority", func(t *testing.T) {
		impostor, s := Must(pki.NewAuthority()), fresh()
		err := s.join(func(_ context.Context, request []byte) (joining.Answer, error) {
			chain, err := impostor.Certify(Must(joining.Open(request)).Key, pki.Claims{Name: "dupe"}, time.Now().Add(time.Hour))
			return joining.Answer{Certificates: chain}, err
		}, open(), "dupe")
		Contains(t, err.Error(), "not from the installation that made the token")
		joinRefused(t, s.join(door, joining.NewToken(impostor.Authority()), "dupe"), fault.JoinRefused, "another installation")
		joinRefused(t, s.join(door, joining.NewToken(open().Authority), "dupe"), fault.JoinRefused, "unknown")
		OK(t, s.join(door, open(), "dupe"))
	})

	t.Run("expire, and can be withdrawn", func(t *testing.T) {
		brief, withdrawn := c.joinToken("kernel", hutch.JoinOptions{Lifetime: time.Second}), open()
		Contains(t, c.admin("withdraw-token", "--keys", c.path("keys.json"), withdrawn.Text().Reveal(), "--json"), "withdrawn")
		time.Sleep(time.Second)
		joinRefused(t, fresh().join(door, brief, "late"), fault.JoinRefused, "expired")
		joinRefused(t, fresh().join(door, withdrawn, "late"), fault.JoinRefused, "withdrawn")
		Contains(t, c.admin("join-tokens", "--keys", c.path("keys.json")), brief.ID(), "expired", "withdrawn", "racer")
		for _, o := range []hutch.JoinOptions{{Replace: true}, {Name: "a b"}, {Address: "host"}, {Address: "a@b:1"}, {Lifetime: 31 * 24 * time.Hour}} {
			_, _, err := c.operator.CreateJoinToken(ctx, "kernel", o)
			Equal(t, "refused", slices.Contains([]string{"invalid_argument", "limit_exceeded"}, hutch.Code(err)), true)
		}
	})

	t.Run("fix the name, the address, the labels and the dedication", func(t *testing.T) {
		key, _ := c.signUp("tenant@example.com")
		org, s := Must(c.client(c.urls[0], key).WhoAmI(ctx)).OrgId, fresh()
		fixed := c.newStandIn("127.0.0.2").listener.Addr().String()
		token := c.joinToken("gvisor", hutch.JoinOptions{Name: "theirs", Address: fixed, Labels: map[string]string{"gpu": "yes"}, Org: org})
		joinRefused(t, s.join(door, token, "mine"), fault.JoinRefused, "is for node theirs")
		OK(t, errors.Join(s.join(door, token, ""), s.keeper.Announce(ctx, door, s.listener.Addr().String())))
		Equal(t, "the node", valueOf[[]string](c, "ARRAY[address, labels ->> 'gpu', org_id, max_tier] FROM nodes WHERE name = 'theirs'"), []string{fixed, "yes", org, "gvisor"})
	})

	t.Run("take no name that is in use, unless they were made to", func(t *testing.T) {
		first, second, token := c.standIn("held", "127.0.0.1"), fresh(), open()
		sb := c.createOn(c.clients[0], "held", hutch.Options{})
		joinRefused(t, second.join(door, token, "held"), fault.NameTaken, "already")
		joinRefused(t, second.join(door, c.joinToken("kernel", hutch.JoinOptions{Name: "held"}), ""), fault.NameTaken, "already")
		OK(t, fresh().join(door, token, "unspent"))

		first.set(func() { second.status.Sandboxes[sb.ID] = first.status.Sandboxes[sb.ID] })
		second.versions[sb.ID] = 0
		OK(t, second.join(door, c.joinToken("kernel", hutch.JoinOptions{Name: "held", Replace: true}), ""))
		second.serve(t)
		second.await(t, 1, "bundle", sb.ID)
		joinRefused(t, first.keeper.Announce(ctx, door, first.listener.Addr().String()), fault.JoinRefused, "no longer node held")
	})

	t.Run("are asked for within bounds", func(t *testing.T) {
		joinRefused(t, Err(door(ctx, bytes.Repeat([]byte(" "), limits.JoinMessage+1))), fault.LimitExceeded, "longer")
		for range limits.JoinsByAddress.Most {
			_, _ = door(ctx, []byte("{}"))
		}
		joinRefused(t, Err(c.door(1)(ctx, []byte("{}"))), fault.TooManyAttempts, "joins")
		OK(t, fresh().join(c.door(1), open(), "crowded"))
	})
}

// at returns a stand-in with a copy of s's identity, on its port. S must have stopped.
func (c *bareCluster) at(s *standIn, pem []byte) *standIn {
	twin := c.newStandIn("127.0.0.1")
	OK(c.t, errors.Join(twin.listener.Close(), os.WriteFile(filepath.Join(twin.dir, identity.File), pem, 0o600)))
	twin.keeper, twin.listener = Must(identity.Open(twin.dir)), Must(net.Listen("tcp", s.listener.Addr().String()))
	return twin
}

// awaitLog waits until a replica logs text once more.
func (c *bareCluster) awaitLog(text string, after func()) {
	c.t.Helper()
	count := func() int { return strings.Count(c.replicas[0].Output()+c.replicas[1].Output(), text) }
	before := count()
	after()
	Eventually(c.t, "a replica says "+text, func() bool { return count() > before })
}

func TestARevokedCertificateStaysUseless(t *testing.T) {
	Slow(t)
	parallel(t)
	c, ctx := newBareCluster(t), t.Context()
	s := c.newStandIn("127.0.0.1")
	address, keys := s.listener.Addr().String(), c.path("keys.json")
	addNode := func() []byte {
		c.admin("add-node", "--keys", keys, "old", address, c.path("old.pem"))
		return Must(os.ReadFile(c.path("old.pem")))
	}
	// As the previous release added it.
	Must(c.db.Exec(ctx, "INSERT INTO nodes (name, address) VALUES ('old', $1)", address))
	lasting := Must(Must(c.authority().IssueNode("old")).PEM())
	OK(t, s.listener.Close())
	s = c.at(s, lasting)
	stop := s.serve(t)
	s.await(t, 2, "lease")
	addNode()
	s.await(t, 6, "lease")

	pending := c.joinToken("kernel", hutch.JoinOptions{Name: "old", Replace: true})
	Contains(t, c.admin("revoke-node", "--keys", keys, "old"), "is revoked")
	Eventually(t, "no replica talks to it", func() bool {
		calls := s.count("calls")
		time.Sleep(3 * time.Second)
		return s.count("calls") == calls
	})
	joinRefused(t, s.keeper.Announce(ctx, c.door(0), address), fault.JoinRefused, "revoked")
	joinRefused(t, c.newStandIn("127.0.0.1").join(c.door(0), pending, ""), fault.JoinRefused, "withdrawn")
	Equal(t, "what a replica of the previous release would dial", valueOf[string](c, "address FROM nodes WHERE name = 'old'"), "")

	// The name is used again, at the same address.
	calls := s.count("calls")
	c.admin("remove-node", "--keys", keys, "old")
	Equal(t, "listed", strings.Contains(c.admin("ls-nodes", "--keys", keys), "old"), false)
	Refused(t, c.operator.RemoveNode(ctx, "old"), "node_not_found")
	heir := c.newStandIn("127.0.0.1")
	c.awaitLog("an earlier node of this name", func() {
		OK(t, heir.keeper.Join(ctx, c.door(0), c.joinToken("kernel", hutch.JoinOptions{}), joining.Statement{Name: "old", Address: address}))
	})
	Equal(t, "calls that the revoked one has had since", s.count("calls"), calls)
	stop()
	s = c.at(s, Must(os.ReadFile(filepath.Join(heir.dir, identity.File))))
	stop = s.serve(t)
	s.await(t, 1, "lease")
	out, _ := c.tryAdmin("add-node", "--keys", keys, "old", address, c.path("old.pem"))
	Contains(t, out, "has joined with a token")

	// add-node brings a revoked node back, but not its earlier files.
	Must(c.operator.RevokeNode(ctx, "old"))
	stop()
	s = c.at(s, addNode())
	s.serve(t)
	s.await(t, 1, "lease")
	joinRefused(t, heir.keeper.Announce(ctx, c.door(0), address), fault.JoinRefused, "no longer")
}

func TestCertificatesAreRenewed(t *testing.T) {
	Slow(t)
	parallel(t)
	c := newBareCluster(t, "--certificate-lifetime", "4s")
	address, file := FreeAddress(), filepath.Join(c.path("node"), identity.File)
	held := func() pki.Identity { return Must(pki.Parse(Must(os.ReadFile(file)))) }
	awaitExpiry := func() { time.Sleep(time.Until(held().Certificate().Leaf.NotAfter) + time.Second) }
	restart := func() {
		for i, url := range c.urls {
			c.replicas[i], _ = c.serve(append(c.flags, "--listen", strings.TrimPrefix(url, "http://"))...)
		}
	}

	// It waits for its control plane, and is killed meanwhile.
	flags := []string{"--join", c.urls[0], "--join-token-file", c.tokenFile("--label", "is=one"), "--name", "one", "--listen", address}
	OK(t, errors.Join(c.replicas[0].Stop(), c.replicas[1].Stop()))
	early := c.launchNode(flags...)
	OK(t, early.AwaitOutput("will keep trying"))
	early.Kill()
	restart()
	c.runNode(flags...)

	sb := c.createOn(c.clients[0], "one", hutch.Options{})
	c.awaitAnswer(sb)
	ping, first, copied := echo(t, sb), held(), Must(os.ReadFile(file))
	Eventually(t, "it has had three more", func() bool {
		OK(t, ping())
		return held().Claims().Generation >= first.Claims().Generation+3
	})
	Equal(t, "the same key", held().Certificate().Leaf.PublicKey.(ed25519.PublicKey).Equal(first.Certificate().Leaf.PublicKey), false)
	Equal(t, "lasts for longer than it should", time.Until(held().Certificate().Leaf.NotAfter) > 4*time.Second, false)

	// Off for longer than its certificate lasts. An old copy of its key, at its address, gets nothing meanwhile.
	c.node.Kill()
	awaitExpiry()
	thief := c.newStandIn("127.0.0.1")
	OK(t, errors.Join(thief.listener.Close(), os.WriteFile(filepath.Join(thief.dir, identity.File), copied, 0o600)))
	thief.keeper, thief.listener = Must(identity.Open(thief.dir)), Must(net.Listen("tcp", address))
	joinRefused(t, thief.keeper.Announce(t.Context(), c.door(0), address), fault.JoinRefused, "replaced by a later one")
	OK(t, errors.Join(c.replicas[0].Stop(), c.replicas[1].Stop()))
	stop := thief.serve(t)
	c.awaitLog("replaced by a later one", restart)
	Equal(t, "what the copy has got", []int64{int64(thief.count("calls")), thief.keeper.Identity().Claims().Generation}, []int64{0, first.Claims().Generation})
	stop()
	c.runNode("--listen", address)
	c.awaitAnswer(sb)

	// The control plane is off for as long.
	c.replicas[0].Kill()
	c.replicas[1].Kill()
	awaitExpiry()
	restart()
	c.awaitAnswer(sb)

	// Revoked, and brought back with its sandboxes by a token that was made for that.
	c.admin("revoke-node", "--keys", c.path("keys.json"), "one")
	c.node.Kill()
	c.runNode(flags...)
	OK(t, c.node.AwaitOutput("has been revoked"))
	c.node.Kill()
	c.runNode("--join", c.urls[0], "--join-token-file", c.tokenFile("--name", "one", "--replace"))
	Eventually(t, "it is back", func() bool { return valueOf[int64](c, "generation FROM nodes") > 1 })
	c.awaitAnswer(sb)
}
