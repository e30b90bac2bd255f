// Package hutch is the Go client of Hutch, which gives a program an isolated computer.
//
//	client, err := hutch.NewClient(hutch.Config{}) // Reads HUTCH_URL and HUTCH_API_KEY.
//	sb, err := client.Create(ctx, hutch.Options{})
//	defer sb.Terminate(ctx)
//	result, err := sb.Exec(ctx, hutch.Shell("echo hi"))
//
// Errors from Hutch are *Error. A command that exits non-zero is a result, not an error.
package hutch

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
	api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"
)

// Config says where Hutch is, and who calls.
type Config struct {
	// URL defaults to $HUTCH_URL.
	URL string
	// APIKey is a key or a personal token. It defaults to $HUTCH_API_KEY, then $HUTCH_TOKEN.
	APIKey string
	// Agent has a personal token act as an agent, with no more than an API key can have.
	Agent bool
	// HTTPClient must have no Timeout, as commands, transfers and saves have none.
	HTTPClient *http.Client
	// OnPending is told when a call begins to wait for an approval. See WithoutWaiting.
	OnPending func(*Error)
	// RateWait is how long one call waits for rates in all, before it returns RateLimited. The default is 30 s, and Never doesn't wait.
	RateWait time.Duration
	// OnRateLimited is told when a call begins such a wait.
	OnRateLimited func(*Error)
	// Retries is how often a call is repeated after a failed connection or a retryable error, where that is safe.
	// The default is 4, and NoRetries is none.
	Retries int
}

// Client calls one installation. It is safe for concurrent use, and keeps its connections.
type Client struct {
	url         string
	http        bearer
	onPending   func(*Error)
	keysProject string

	retries       int
	rateWait      time.Duration
	onRateLimited func(*Error)
	operator      api.OperatorServiceClient
	fleet         api.FleetServiceClient
	joining       api.JoinServiceClient

	sandboxes   api.SandboxServiceClient
	processes   api.ProcessServiceClient
	files       api.FileServiceClient
	credentials api.CredentialServiceClient
	placement   api.PlacementServiceClient
	quota       api.QuotaServiceClient
	network     api.NetworkServiceClient
	secrets     api.SecretServiceClient
	templates   api.TemplateServiceClient
	snapshots   api.SnapshotServiceClient
	workspaces  api.WorkspaceServiceClient
	volumes     api.VolumeServiceClient
	policies    api.PolicyServiceClient
	approvals   api.ApprovalServiceClient
	audit       api.AuditServiceClient
	sinks       api.SinkServiceClient
	billing     api.BillingServiceClient
	credits     api.CreditServiceClient
	org         api.OrgServiceClient
	sso         api.SsoServiceClient
	login       api.LoginServiceClient
	previews    api.PreviewServiceClient
	suspensions api.SuspensionServiceClient
	killSwitch  api.KillSwitchServiceClient
	usage       api.UsageServiceClient
	code        api.CodeServiceClient
}

// NewClient returns a client. It makes no call.
func NewClient(config Config) (*Client, error) {
	base := strings.TrimRight(strings.TrimSpace(cmp.Or(config.URL, os.Getenv("HUTCH_URL"))), "/")
	key := strings.TrimSpace(cmp.Or(config.APIKey, os.Getenv("HUTCH_API_KEY"), os.Getenv("HUTCH_TOKEN")))
	if base == "" || key == "" {
		return nil, errors.New("HUTCH_URL and HUTCH_API_KEY must both be set: the console shows them beside a new key")
	}
	if u, err := url.Parse(base); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		name := "HUTCH_URL"
		if config.URL != "" && config.URL != os.Getenv(name) {
			name = "the URL"
		}
		return nil, fmt.Errorf("%s is %q, which is not of the form http://HOST:PORT", name, base)
	}
	if config.HTTPClient == nil {
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.MaxIdleConnsPerHost, transport.DisableCompression = transport.MaxIdleConns, true
		config.HTTPClient = &http.Client{Transport: transport}
	}
	c, h := &Client{}, bearer{config.HTTPClient, secret.New("Bearer " + key), config.Agent}
	plain := connect.WithClientOptions(connect.WithAcceptCompression("gzip", nil, nil), connect.WithInterceptors(waiter{c}))
	*c = Client{
		url: base, http: h, onPending: config.OnPending, retries: cmp.Or(config.Retries, defaultRetries),
		rateWait: cmp.Or(config.RateWait, limits.RateWait), onRateLimited: config.OnRateLimited, operator: api.NewOperatorServiceClient(h, base, plain),
		fleet:     api.NewFleetServiceClient(h, base, plain),
		joining:   api.NewJoinServiceClient(h, base, plain),
		sandboxes: api.NewSandboxServiceClient(h, base, plain), processes: api.NewProcessServiceClient(h, base, plain),
		suspensions: api.NewSuspensionServiceClient(h, base, plain), killSwitch: api.NewKillSwitchServiceClient(h, base, plain),
		files: api.NewFileServiceClient(h, base, plain), credentials: api.NewCredentialServiceClient(h, base, plain),
		placement: api.NewPlacementServiceClient(h, base, plain), network: api.NewNetworkServiceClient(h, base, plain),
		quota:   api.NewQuotaServiceClient(h, base, plain),
		secrets: api.NewSecretServiceClient(h, base, plain), templates: api.NewTemplateServiceClient(h, base, plain),
		snapshots: api.NewSnapshotServiceClient(h, base, plain), workspaces: api.NewWorkspaceServiceClient(h, base, plain),
		volumes: api.NewVolumeServiceClient(h, base, plain), policies: api.NewPolicyServiceClient(h, base, plain),
		approvals: api.NewApprovalServiceClient(h, base, plain), audit: api.NewAuditServiceClient(h, base, plain),
		sinks: api.NewSinkServiceClient(h, base, plain), org: api.NewOrgServiceClient(h, base, plain),
		billing: api.NewBillingServiceClient(h, base, plain), credits: api.NewCreditServiceClient(h, base, plain),
		sso: api.NewSsoServiceClient(h, base, plain), login: api.NewLoginServiceClient(h, base, plain),
		previews: api.NewPreviewServiceClient(h, base, plain), usage: api.NewUsageServiceClient(h, base, plain),
		code: api.NewCodeServiceClient(h, base, plain),
	}
	return c, nil
}

// Close closes the connections that the client keeps. Sandboxes go on running.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type bearer struct {
	*http.Client
	header secret.String
	agent  bool
}

func (b bearer) Do(req *http.Request) (*http.Response, error) {
	req.Header.Set("Authorization", b.header.Reveal())
	if b.agent {
		req.Header.Set("Hutch-Agent", "1")
	}
	markTrace(req)
	return b.Client.Do(markRepeat(req)) //nolint:gosec // The address is the caller's own choice.
}
