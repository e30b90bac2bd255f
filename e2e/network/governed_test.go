package network

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/limits"
	hutch "hutch.dev/hutch/sdk/go"
)

// ruled is an open sandbox of a key that has a policy of its own.
type ruled struct {
	*hutch.Sandbox
	t     *testing.T
	level hutch.Level
}

func underPolicy(t *testing.T, rules string, secrets ...hutch.Loan) *ruled {
	t.Parallel()
	key, secret, err := dev.Admin.CreateCredential(t.Context(), hutch.Key, hutch.CredentialOptions{Name: unique("k"), Scopes: controlplane.AgentPermissions})
	OK(t, err)
	r := &ruled{t: t, level: hutch.KeyLevel(key.Id)}
	r.apply(rules)
	r.Sandbox = Create(t, Client(t, dev.URL, secret), hutch.Options{Network: &hutch.Rules{Mode: "open", Allow: []string{"*.test/udp"}}, Secrets: secrets})
	return r
}

func (r *ruled) apply(rules string) {
	r.t.Helper()
	Must(dev.Admin.ApplyPolicy(r.t.Context(), r.level, "version: 1\nrules:\n"+rules))
}

func (r *ruled) approvals(state string) (all []*hutch.Approval) {
	for a, err := range dev.Admin.Approvals(r.t.Context(), state, r.ID) {
		all = append(all, Must(a, err))
	}
	return all
}

// pending waits for the one approval that is, and returns it with its details, one on each line.
func (r *ruled) pending() (id, details string) {
	r.t.Helper()
	var all []*hutch.Approval
	Eventually(r.t, "an approval is pending", func() bool { all = r.approvals("pending"); return len(all) > 0 })
	Equal(r.t, "pending approvals", len(all), 1)
	a := Must(dev.Admin.Approval(r.t.Context(), all[0].Id))
	details = a.Summary + "\n"
	for _, d := range a.Details {
		details += d.Name + ": " + d.Value + "\n"
	}
	return a.Id, details
}

func (r *ruled) approve(id string) { Must(dev.Admin.Approve(r.t.Context(), id, 0)) }

// start runs a script, and returns a function that waits for all that it prints.
func (r *ruled) start(script string) func() string {
	var result *hutch.Result
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = r.Exec(r.t.Context(), hutch.Shell("exec 2>&1; "+script))
	}()
	return func() string {
		r.t.Helper()
		<-done
		return strings.TrimSpace(string(Must(result, err).Stdout))
	}
}

const postsAsk = `- {name: posts, action: egress.http, hosts: ["*.test"], when: method == "POST", tier: approval_required}` + "\n"

func TestARequestWaitsForAPerson(t *testing.T) {
	Long(t)
	brokered, delivered, mark := unique("brokered-"), unique("delivered-"), unique("mark")
	sb := underPolicy(t, postsAsk, hutch.Inline("KEY", brokered, hutch.Hosts("api.test")), hutch.Inline("PIN", delivered, &hutch.SecretPolicy{Mode: "delivered"}))
	Equal(t, "what no rule holds", Sh(t, sb.Sandbox, "curl -s https://api.test/free"), "GET api.test/free")
	Sh(t, sb.Sandbox, `{ echo `+mark+` $PIN $KEY; seq 300000; } >body`)
	sum := Sh(t, sb.Sandbox, "sha256sum body | cut -c-64")

	// With a body of this size, HTTP/1.1 asks for a 100 first.
	for _, flags := range []string{"--http2", "--http1.1", "--http1.1 -H Transfer-Encoding:chunked"} {
		call := unique("call")
		output := sb.start(`curl -sS ` + flags + ` ` + bearer + `--data-binary @body "https://api.test/sum?` + call + `=$PIN"`)
		id, details := sb.pending()
		Contains(t, details, "POST https://api.test/sum\n", "URL: https://api.test/sum?"+call+"=***", "Secrets: KEY\n", "Body SHA-256: "+sum, "It is cut", "Body: "+mark+" ***", "* [secret KEY]\n1\n2\n")
		if strings.Contains(details, brokered) || strings.Contains(details, delivered) {
			t.Error("an approver sees a secret")
		}
		nothingSaw(t, call)
		Contains(t, history(t, sb.Sandbox), "POST /sum held")
		spooledWithout(t, len(Must(sb.Files.ReadFile(t.Context(), "body"))), mark)
		sb.approve(id)
		Equal(t, "what arrived", output(), sum)
		arrived(t, call, "Bearer "+brokered)
	}

	output := sb.start(`curl -s -w %{http_code} -H 'X-HTTP-Method-Override: POST' https://api.test/` + mark)
	id, details := sb.pending()
	Contains(t, details, "Method override: POST")
	Must(dev.Admin.Reject(t.Context(), id, "not on a Friday"))
	Contains(t, output(), "not on a Friday", "403")
	nothingSaw(t, mark)
	Equal(t, "too large to hold", Sh(t, sb.Sandbox, fmt.Sprintf(`curl -so /dev/null -w %%{http_code} -d x -H 'Content-Length: %d' http://api.test/`, limits.HeldBody+1)), "413")
}

// spooledWithout finds the unnamed file that has a held body. The node is in this process.
func spooledWithout(t *testing.T, size int, text string) {
	t.Helper()
	found := false
	for _, fd := range Must(filepath.Glob("/proc/self/fd/*")) {
		target, _ := os.Readlink(fd)
		if info, err := os.Stat(fd); err == nil && info.Size() == int64(size) && strings.HasPrefix(target, string(dev.DataDir)) && strings.HasSuffix(target, "(deleted)") {
			found = true
			if content := Must(os.ReadFile(fd)); bytes.Contains(content, []byte(text)) || bytes.Contains(content, []byte("\n299999\n")) {
				t.Error("a held body is on the disk as it was sent")
			}
		}
	}
	Equal(t, "the body is in an unnamed file", found, true)
}

func TestAnApprovalCoversOneIdenticalRetry(t *testing.T) {
	sb := underPolicy(t, postsAsk)
	// giveUp leaves an approval pending, and no request behind it.
	giveUp := func(flags string) string {
		wait := hold(t, sb.Sandbox, `curl -s `+flags+` https://api.test/sum & echo $! | tee pid; wait $!`)
		id, _ := sb.pending()
		Sh(t, sb.Sandbox, "kill $(cat pid)")
		Contains(t, fmt.Sprint(wait().Denials), "still waiting for the approval "+id)
		awaitHistory(t, sb, "denied [it was still waiting for the approval "+id)
		return id
	}
	sb.approve(giveUp("-d one"))
	other := giveUp("--http1.1 -d two")
	Equal(t, "the retry", Sh(t, sb.Sandbox, "curl -s -d one https://api.test/sum"), fmt.Sprintf("%x", sha256.Sum256([]byte("one"))))
	Must(dev.Admin.Reject(t.Context(), other, "no"))
	giveUp("-d one")
	Equal(t, "approvals", len(sb.approvals("")), 3)
}

func awaitHistory(t *testing.T, sb *ruled, part string) {
	t.Helper()
	Eventually(t, "a record has "+part, func() bool { return strings.Contains(history(t, sb.Sandbox), part) })
}

func TestAConnectionWaitsForAPerson(t *testing.T) {
	host, blocked, free := unique("a")+".asks.test", unique("b")+".never.test", unique("c")+".test"
	sb := underPolicy(t, `- {name: asks, action: egress.connect, hosts: ["*.asks.test"], tier: approval_required}
- {name: never, action: egress.connect, hosts: ["*.never.test"], tier: blocked, reason: Not there.}
- {name: read, action: egress.http, hosts: [read.test], tier: autonomous}`)
	reaches(t, sb.Sandbox, free)
	Equal(t, "a free name is looked up", len(outside.Seen(free)) > 0, true)
	Contains(t, unreached(t, sb.Sandbox, blocked), "never: Not there.")
	Contains(t, denied(t, sb.Sandbox, "curl -s --resolve "+blocked+":443:"+world.Server+" https://"+blocked), "reached only by name")
	nothingSaw(t, blocked)
	Contains(t, unreached(t, sb.Sandbox, "read.test"), "takes only HTTP")
	datagram := func(host string) string {
		return fmt.Sprintf(`set -e; exec 3<>/dev/udp/%s/%d; echo hi >&3; timeout 20 head -n1 <&3`, host, world.EchoPort)
	}
	Sh(t, sb.Sandbox, fmt.Sprintf("echo hi >/dev/udp/read.test/%d", world.EchoPort))
	awaitHistory(t, sb, "udp read.test:7000 denied [a host with HTTP rules takes only HTTP]")

	output := sb.start(greeting(host, world.BannerPort))
	id, details := sb.pending()
	Contains(t, details, "Protocol: tcp\nHost: "+host+"\nPort: 7001\n")
	nothingSaw(t, host)
	sb.approve(id)
	Equal(t, "the greeting", output(), strings.TrimSpace(world.Banner))

	output = sb.start(datagram(host))
	id, details = sb.pending()
	Contains(t, details, "Protocol: udp")
	sb.approve(id)
	Equal(t, "the echo", output(), "hi")

	// One that hangs up leaves its approval for the next.
	output = sb.start(fmt.Sprintf(`exec 3<>/dev/tcp/%s/%d; echo unread >&3; until [ -e enough ]; do sleep 0.05; done`, host, world.BannerPort))
	id, _ = sb.pending()
	Sh(t, sb.Sandbox, "touch enough")
	output()
	awaitHistory(t, sb, "still waiting for the approval "+id)
	sb.approve(id)
	reaches(t, sb.Sandbox, host)
}

func TestARateEscalatesRequests(t *testing.T) {
	sb := underPolicy(t, `- {name: few, action: egress.http, hosts: [few.test], rate: {max: 2, window: 1h, per: sandbox, then: blocked}}
- {name: some, action: egress.http, hosts: [some.test], rate: {max: 1, window: 1h, per: sandbox, then: approval_required}}`)
	Equal(t, "statuses", Sh(t, sb.Sandbox, `for i in 1 2 3; do curl -so /dev/null -w '%{http_code} ' https://few.test/; done`), "200 200 403")
	output := sb.start(`for body in first second; do curl -s -d $body https://some.test/$body; done`)
	id, details := sb.pending()
	Contains(t, details, "Body: second")
	sb.approve(id)
	Equal(t, "both", output(), "POST some.test/firstPOST some.test/second")
}

func TestANewPolicyReachesOpenAndHeldFlows(t *testing.T) {
	sb := underPolicy(t, postsAsk)
	for tier, why := range map[string]string{"blocked": "now: No more.", "approval_required": "now asks for an approval"} {
		sb.apply("- {name: told, action: egress.connect, tier: notify}")
		wait := hold(t, sb.Sandbox, talk("open.test", world.BannerPort, ""))
		sb.apply("- {name: now, action: egress.connect, reason: No more., tier: " + tier + "}")
		Contains(t, fmt.Sprint(wait().Denials), why)
	}
	for tier, want := range map[string]string{"blocked": "Hutch denied this request (policy", "autonomous": "POST api.test/autonomous"} {
		sb.apply(postsAsk)
		output := sb.start("curl -s -d x https://api.test/" + tier)
		id, _ := sb.pending()
		sb.apply(strings.Replace(postsAsk, "approval_required", tier, 1))
		Contains(t, output(), want)
		Must(dev.Admin.Reject(t.Context(), id, "moot"))
	}
}

func TestASecretThatIsWithdrawnWhileHeldIsNotSent(t *testing.T) {
	value := unique("canary-")
	sb := underPolicy(t, `- {name: key, action: secret.use, when: name == "KEY", tier: approval_required}`, hutch.Inline("KEY", value, hutch.Hosts("api.test")))
	Equal(t, "without the secret", Sh(t, sb.Sandbox, "curl -s https://api.test/a"), "GET api.test/a")
	output := sb.start(`curl -s ` + bearer + `https://api.test/a`)
	sb.pending()
	OK(t, sb.Withdraw(t.Context(), "KEY"))
	Contains(t, output(), "revoked")
	nothingSaw(t, value)
}
