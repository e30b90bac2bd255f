package survival

import (
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/keyring"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/nodefleet/identity"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	"hutch.dev/hutch/proto/hutch/node/v1/nodev1connect"
	hutch "hutch.dev/hutch/sdk/go"
)

// bareCluster is a cluster that no node has joined yet.
type bareCluster struct {
	*cluster
	flags    []string
	operator *hutch.Client
	db       *pgxpool.Pool
}

func newBareCluster(t *testing.T, flags ...string) *bareCluster {
	c := &bareCluster{cluster: &cluster{t: t, dir: tempDir(t)}}
	database := Must(postgres.Start(t.Context(), c.path("postgres")))
	t.Cleanup(func() { OK(t, database.Stop()) })
	c.ownerURL, c.db = database.URL, Must(pgxpool.New(t.Context(), database.URL))
	t.Cleanup(c.db.Close)
	c.env = []string{"HUTCH_DATABASE_URL=" + database.AppURL, "HUTCH_DATABASE_OWNER_URL=" + database.URL}
	c.admin("create-keys", c.path("keys.json"))
	c.flags = append([]string{"--min-tier", "kernel", "--store", c.path("store")}, flags...)
	for i := range c.replicas {
		c.replicas[i], c.urls[i] = c.serve(c.flags...)
	}
	OK(t, c.replicas[0].AwaitOutput("token="))
	var key string
	key, c.token, c.browser = SignUp(t, c.urls[1], "operator@example.com", FindSecret("setup", c.replicas[0].Output()))
	c.clients = [2]*hutch.Client{c.client(c.urls[0], key), c.client(c.urls[1], key)}
	page := Page(c.browser.PostForm(c.urls[1]+"/tokens", url.Values{"name": {"operator"}, "scope": append([]string{controlplane.Operate}, controlplane.AllPermissions...)}))
	c.operator = c.client(c.urls[0], FindSecret("user", page))
	return c
}

func valueOf[V any](c *bareCluster, query string, args ...any) (value V) {
	c.t.Helper()
	OK(c.t, c.db.QueryRow(c.t.Context(), "SELECT "+query, args...).Scan(&value))
	return value
}

func (c *bareCluster) joinToken(maxTier string, o hutch.JoinOptions) joining.Token {
	c.t.Helper()
	_, secret, err := c.operator.CreateJoinToken(c.t.Context(), maxTier, o)
	OK(c.t, err)
	return Must(joining.ParseToken([]byte(secret)))
}

func (c *bareCluster) authority() pki.Identity {
	return Must(keyring.Load(c.path("keys.json"))).Authority
}

func (c *bareCluster) door(replica int) identity.Send {
	return identity.NewDoor(Must(identity.ParseURL(c.urls[replica])), Must(outbound.New(outbound.Config{}))).Send
}

// createOn waits until the client's replica knows of a node that has the label.
func (c *bareCluster) createOn(client *hutch.Client, node string, o hutch.Options) (sb *hutch.Sandbox) {
	c.t.Helper()
	o.NodeLabels = map[string]string{"is": node}
	Eventually(c.t, "a sandbox starts on "+node, func() bool {
		var err error
		if sb, err = client.Create(c.t.Context(), o); err != nil && !slices.Contains([]string{"node_unavailable", "labels_unavailable", "tier_unavailable"}, hutch.Code(err)) {
			c.t.Fatal(err)
		}
		return err == nil
	})
	return sb
}

// standIn is a node that joins as any does, runs nothing, and says whatever a test wants.
type standIn struct {
	nodev1connect.UnimplementedNodeServiceHandler
	dir      string
	keeper   *identity.Keeper
	listener net.Listener

	mu        sync.Mutex
	status    *nodev1.GetStatusResponse
	versions  map[string]int64
	questions []*nodev1.Question
	petitions []*nodev1.Petition
	spool     []byte
	usage     []*nodev1.UsageWindow
	// snapshotMiB is the size of each that it sends.
	snapshotMiB int
	redirect    string
	// heard is all that replicas have told it, as a kind and a value.
	heard []string
}

// newStandIn has a port of its own at a loopback address, and no identity yet.
func (c *bareCluster) newStandIn(host string) *standIn {
	s := &standIn{dir: c.t.TempDir(), listener: Must(net.Listen("tcp", host+":0")), versions: map[string]int64{}, snapshotMiB: 1}
	c.t.Cleanup(func() { s.listener.Close() })
	s.keeper, s.status = Must(identity.Open(s.dir)), &nodev1.GetStatusResponse{
		Runtime: "kernel", Tier: "kernel", Cpus: 4, MemoryMib: 4096, MaxSandboxes: 100, Capabilities: []string{"linux"},
		Templates: map[string]string{"base": "sha256:0"}, TemplateDigests: []string{"sha256:0"}, Sandboxes: map[string]*nodev1.SandboxStatus{},
	}
	return s
}

func (s *standIn) join(send identity.Send, token joining.Token, name string) error {
	return s.keeper.Join(context.Background(), send, token, joining.Statement{Name: name, Address: s.listener.Addr().String()})
}

// serve answers replicas until the test ends, or stop is called.
func (s *standIn) serve(t *testing.T) (stop func()) {
	mux := http.NewServeMux()
	mux.Handle(nodev1connect.NewNodeServiceHandler(s))
	mux.HandleFunc("GET /snapshots/", func(w http.ResponseWriter, _ *http.Request) {
		var mib int
		s.set(func() { mib = s.snapshotMiB })
		frame := guestproto.Append(nil, guestproto.KindData, make([]byte, 32<<10))
		for range 32 * mib {
			if _, err := w.Write(frame); err != nil {
				return
			}
		}
		_, _ = w.Write(guestproto.Append(nil, guestproto.KindEnd, nil))
	})
	handler := s.keeper.Renewing(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var to string
		s.set(func() { to = s.redirect })
		if s.hear("calls", r.URL.Path); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = httpserve.Serve(ctx, tls.NewListener(s.listener, s.keeper.ServerConfig()), handler, slog.New(slog.DiscardHandler))
	})
	stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// standIn returns one that has joined, serves, and has its name as the label "is".
func (c *bareCluster) standIn(name, host string) *standIn {
	s := c.newStandIn(host)
	OK(c.t, s.join(c.door(0), c.joinToken("kernel", hutch.JoinOptions{Labels: map[string]string{"is": name}}), name))
	s.serve(c.t)
	return s
}

func (s *standIn) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *standIn) hear(kind string, values ...string) {
	s.set(func() {
		for _, value := range values {
			s.heard = append(s.heard, kind+" "+value)
		}
	})
}

// count returns how many of the things that it has heard start with these words.
func (s *standIn) count(words ...string) (n int) {
	s.set(func() {
		for _, heard := range s.heard {
			if strings.HasPrefix(heard, strings.Join(words, " ")) {
				n++
			}
		}
	})
	return n
}

// await returns once it has heard that as many more times.
func (s *standIn) await(t *testing.T, more int, words ...string) {
	t.Helper()
	more += s.count(words...)
	Eventually(t, "a node hears "+strings.Join(words, " "), func() bool { return s.count(words...) >= more })
}

func (s *standIn) hearBundle(id string, bundle *nodev1.Bundle) {
	s.hear("bundle", id)
	for _, loan := range bundle.GetLoans() {
		s.hear("secret", loan.Value)
	}
}

func (s *standIn) GetStatus(context.Context, *nodev1.GetStatusRequest) (status *nodev1.GetStatusResponse, _ error) {
	s.set(func() { status = proto.CloneOf(s.status) })
	return status, nil
}

func (s *standIn) CreateSandbox(_ context.Context, req *nodev1.CreateSandboxRequest) (*nodev1.CreateSandboxResponse, error) {
	if !req.OnlyFromPool {
		s.hear("tier", req.Tier)
		s.hearBundle(req.SandboxId, req.Bundle)
		s.set(func() { s.status.Sandboxes[req.SandboxId] = &nodev1.SandboxStatus{Epoch: req.Epoch} })
	}
	return &nodev1.CreateSandboxResponse{}, nil
}

func (s *standIn) DestroySandbox(_ context.Context, req *nodev1.DestroySandboxRequest) (*nodev1.DestroySandboxResponse, error) {
	s.hear("destroy", req.SandboxId)
	s.set(func() { delete(s.status.Sandboxes, req.SandboxId) })
	return &nodev1.DestroySandboxResponse{}, nil
}

func (s *standIn) SaveSandbox(context.Context, *nodev1.SaveSandboxRequest) (*nodev1.SaveSandboxResponse, error) {
	return &nodev1.SaveSandboxResponse{}, nil
}

func (s *standIn) SyncEgress(_ context.Context, req *nodev1.SyncEgressRequest) (res *nodev1.SyncEgressResponse, _ error) {
	s.hear("lease", "")
	s.hear("address", req.NodeAddresses...)
	s.set(func() {
		res = &nodev1.SyncEgressResponse{Versions: maps.Clone(s.versions), Spooled: s.spool != nil, Questions: s.questions}
	})
	return res, nil
}

func (s *standIn) SetEgress(_ context.Context, req *nodev1.SetEgressRequest) (*nodev1.SetEgressResponse, error) {
	for id, bundle := range req.Bundles {
		s.hearBundle(id, bundle)
	}
	return &nodev1.SetEgressResponse{}, nil
}

func (s *standIn) AnswerQuestion(_ context.Context, req *nodev1.AnswerQuestionRequest) (*nodev1.AnswerQuestionResponse, error) {
	s.hear("answer", req.Question.SandboxId)
	return &nodev1.AnswerQuestionResponse{}, nil
}

func (s *standIn) ListPetitions(context.Context, *nodev1.ListPetitionsRequest) (res *nodev1.ListPetitionsResponse, _ error) {
	time.Sleep(100 * time.Millisecond)
	s.set(func() { res = &nodev1.ListPetitionsResponse{Fresh: s.petitions} })
	return res, nil
}

func (s *standIn) AnswerPetition(_ context.Context, req *nodev1.AnswerPetitionRequest) (*nodev1.AnswerPetitionResponse, error) {
	s.hear("verdict", req.Id+" "+req.Verdict.String())
	return &nodev1.AnswerPetitionResponse{}, nil
}

func (s *standIn) ReadSpool(_ context.Context, req *nodev1.ReadSpoolRequest) (res *nodev1.ReadSpoolResponse, _ error) {
	s.set(func() {
		if req.Acknowledged > 0 {
			s.spool = nil
		}
		res = &nodev1.ReadSpoolResponse{Records: s.spool, End: 1}
	})
	return res, nil
}

func (s *standIn) ReadUsage(_ context.Context, req *nodev1.ReadUsageRequest) (res *nodev1.UsageReport, _ error) {
	s.set(func() {
		if req.Stored != nil {
			s.usage = nil
		}
		res = &nodev1.UsageReport{Windows: s.usage, Mark: &nodev1.UsageMark{}, Now: timestamppb.Now()}
	})
	return res, nil
}

func (s *standIn) LimitPools(_ context.Context, req *nodev1.LimitPoolsRequest) (*nodev1.LimitPoolsResponse, error) {
	s.hear("rooms", "")
	s.hear("room", slices.Collect(maps.Keys(req.Rooms))...)
	return &nodev1.LimitPoolsResponse{}, nil
}
