package https

import (
	"crypto/x509"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/coder/websocket"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/certfiles/certtest"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestPreviewsThroughAChangeOfFiles(t *testing.T) {
	t.Parallel()
	ctx, ca, roots := t.Context(), certtest.New(), x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca.PEM))
	homeChain, homeKey := ca.Issue("home", time.Hour, "hutch.test")
	chain, key := ca.Issue("first", time.Hour, "*.preview.test")
	chainFile, keyFile := writeFile(t, newPath(), chain), writeFile(t, newPath(), key)
	dir, address, plain := DataDir(newPath()), FreeAddress(), FreeAddress()
	dev, err := dir.Start(testhost.Bin(), address, "--public-url", "https://hutch.test", "--preview-url", "https://preview.test", "--redirect-http", plain,
		"--tls-cert", writeFile(t, newPath(), homeChain), "--tls-key", writeFile(t, newPath(), homeKey), "--tls-cert", chainFile, "--tls-key", keyFile)
	OK(t, err)
	t.Cleanup(func() { OK(t, dev.Stop()) })

	client, env := clientOf(t, address, roots), dir.Env("dev.env")
	sb := Create(t, Must(hutch.NewClient(hutch.Config{URL: env["HUTCH_URL"], APIKey: env["HUTCH_API_KEY"], HTTPClient: client})), hutch.Options{})
	self := Must(os.Open(world.Self()))
	defer self.Close()
	Must(sb.Files.Write(ctx, "app", self, 0o755))
	Must(sb.Start(ctx, hutch.Command{Argv: []string{"./app"}, Env: map[string]string{appVariable: "1"}}))
	Sh(t, sb, "until curl -s 127.0.0.1:3000; do sleep 0.05; done")
	const preview = "https://shop.preview.test"
	Equal(t, "the URL", Must(sb.Expose(ctx, 3000, hutch.ExposeOptions{Label: "shop"})).Url, preview+"/")

	answers(t, client, "https://hutch.test/signin", http.StatusOK)
	answers(t, client, "https://nobody.preview.test", http.StatusNotFound)
	answers(t, client, preview, http.StatusUnauthorized)
	link := Must(sb.Expose(ctx, 3000, hutch.ExposeOptions{Share: "link"}))
	Equal(t, "the app's answer", answers(t, client, link.Url, http.StatusOK), "by https")

	socket, _, err := websocket.Dial(ctx, preview+"/socket", &websocket.DialOptions{
		HTTPClient: client, Subprotocols: []string{"echo"}, HTTPHeader: http.Header{hutch.PreviewTokenHeader: {link.Link.Token}},
	})
	OK(t, err)
	defer socket.CloseNow() //nolint:errcheck // The test is over.
	Equal(t, "the subprotocol", socket.Subprotocol(), "echo")
	call := connect.NewClient[word, word](client, preview+shoutProcedure, connect.WithGRPC()).CallBidiStream(ctx)
	call.RequestHeader().Set(hutch.PreviewTokenHeader, link.Link.Token)
	talk := func(text string) {
		t.Helper()
		OK(t, socket.Write(ctx, websocket.MessageText, []byte(text)))
		_, echo, err := socket.Read(ctx)
		OK(t, err)
		Equal(t, "the WebSocket's echo", string(echo), text)
		OK(t, call.Send(&word{Value: text}))
		Equal(t, "gRPC's answer", Must(call.Receive()).Value, strings.ToUpper(text))
	}
	talk("before")

	inUse := func() string { return shown(address, "shop.preview.test", roots).Subject.CommonName }
	chain, key = ca.Issue("second", time.Hour, "*.preview.test")
	writeFile(t, chainFile, chain)
	OK(t, dev.AwaitOutput("are not a certificate and its key"))
	Equal(t, "with half a change", inUse(), "first")
	writeFile(t, keyFile, key)
	Eventually(t, "the second is in use", func() bool { return inUse() == "second" })
	Equal(t, "the console's", shown(address, "hutch.test", roots).Subject.CommonName, "home")
	talk("after")
	OK(t, call.CloseRequest())
	Equal(t, "gRPC's status", connect.CodeOf(Err(call.Receive())), connect.CodeOutOfRange)
	OK(t, call.CloseResponse())

	for from, want := range map[string]string{"http://hutch.test/healthz": "https://hutch.test/healthz", "http://shop.preview.test/a?b": preview + "/a?b", "http://" + plain + "/healthz": ""} {
		res := Must(clientOf(t, plain, nil).Get(from))
		res.Body.Close()
		Equal(t, from, []any{res.Header.Get("Location"), res.StatusCode == http.StatusOK}, []any{want, want == ""})
	}
}

func TestBadFlags(t *testing.T) {
	t.Parallel()
	chain, key := certtest.New().Issue("it", time.Hour, "hutch.test")
	whole, half := writeFile(t, newPath(), chain+key), writeFile(t, newPath(), chain)
	const acme = "--acme https://127.0.0.1:1/dir --public-url https://hutch.test "
	for flags, want := range map[string]string{
		"--tls-cert " + half:       "are not a certificate and its key",
		"--tls-cert " + half + "x": "no such file",
		"--tls-key " + whole:       "give each chain its key",
		"--tls-cert " + whole + " --public-url http://hutch.test": "must start with https://",
		"--redirect-http 127.0.0.1:0":                             "needs --tls-cert or --acme",
		"--acme-dns exec:true":                                    "need --acme",
		"--acme http://127.0.0.1:1/dir":                           "takes the https URL",
		"--acme https://127.0.0.1:1/dir":                          "give --public-url https://NAME",
		acme + "--tls-cert " + whole:                              "not both",
		acme + "--acme-email nobody":                              "no email address",
		acme + "--preview-url https://preview.test":               "give --acme-dns",
		acme + "--acme-dns other":                                 "write rfc2136:HOST[:PORT] or exec:PROGRAM",
		acme + "--acme-dns exec:" + half + "x":                    "no such file",
		acme + "--acme-dns rfc2136:127.0.0.1":                     "set HUTCH_ACME_TSIG_KEY",
	} {
		Contains(t, exits(launch(FreeAddress(), nil, strings.Fields(flags)...)), want)
	}
	address, roots := FreeAddress(), x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(chain))
	p := serve(t, address, nil, "--tls-cert", whole, "--public-url", "https://hutch.test", "--preview-url", "https://preview.test")
	answers(t, clientOf(t, address, roots), "https://hutch.test/healthz", http.StatusOK)
	Contains(t, p.Output(), "no certificate covers a name", "*.preview.test")
	Equal(t, "a warning of a proxy", strings.Contains(p.Output(), "--trusted-proxies"), false)
	Contains(t, serve(t, FreeAddress(), nil, "--public-url", "https://hutch.test").Output(), "--trusted-proxies")
}
