package world

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// IssuerURL is the address of an OpenID provider that says whatever a test tells it to.
const IssuerURL = "https://issuer.test"

// independentAddress is where e2e/oidc's provider listens, which https://idp.test passes requests on to.
const independentAddress = "127.0.0.1:9400"

// Claims are those of an ID token.
type Claims = map[string]any

// Issuer wants PKCE and ClientSecret, and takes each code and each refresh token once.
type Issuer struct {
	key ed25519.PrivateKey

	mu sync.Mutex
	// grants are by code or refresh token, and people by subject.
	grants map[string]grant
	people map[string]Claims
}

type grant struct{ subject, client, nonce, challenge, redirect string }

// These claims make the issuer misbehave for their subject.
const (
	// Forged signs the ID token with another key.
	Forged = "forged"
	// Down answers 503.
	Down = "down"
	// UserInfo holds the claims of the user info endpoint.
	UserInfo = "user_info"
)

func newIssuer() *Issuer {
	_, key, _ := ed25519.GenerateKey(nil)
	return &Issuer{key: key, grants: map[string]grant{}, people: map[string]Claims{}}
}

// Set gives a subject's claims from now on, which go over the issuer's own. With none, it has left.
func (i *Issuer) Set(subject string, claims Claims) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.people[subject] = claims
}

// Authorize signs a subject in for an authorization request, and returns the address that its browser is sent back to.
func (i *Issuer) Authorize(request, subject string) string {
	u, _ := url.Parse(request)
	query, code := u.Query(), rand.Text()
	i.mu.Lock()
	defer i.mu.Unlock()
	if query.Get("code_challenge_method") == "S256" {
		i.grants[code] = grant{subject, query.Get("client_id"), query.Get("nonce"), query.Get("code_challenge"), query.Get("redirect_uri")}
	}
	return query.Get("redirect_uri") + "?" + url.Values{"code": {code}, "state": {query.Get("state")}}.Encode()
}

func answer(out http.ResponseWriter, status int, body any) {
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(status)
	_ = json.NewEncoder(out).Encode(body)
}

func (i *Issuer) addTo(mux *http.ServeMux) {
	// Under /other it is another issuer, and under /private one whose token endpoint is internal.
	for path, tokenHost := range map[string]string{"": IssuerURL, "/other": IssuerURL, "/private": "https://private.test"} {
		mux.HandleFunc("GET issuer.test"+path+"/.well-known/openid-configuration", func(out http.ResponseWriter, _ *http.Request) {
			answer(out, http.StatusOK, Claims{
				"issuer": IssuerURL + path, "authorization_endpoint": IssuerURL + "/authorize", "token_endpoint": tokenHost + path + "/token",
				"jwks_uri": IssuerURL + "/keys", "userinfo_endpoint": IssuerURL + "/me", "id_token_signing_alg_values_supported": []string{"EdDSA"},
				"scopes_supported": []string{"openid", "email", "offline_access"},
			})
		})
		mux.HandleFunc("POST issuer.test"+path+"/token", func(out http.ResponseWriter, r *http.Request) { i.token(out, r, IssuerURL+path) })
	}
	mux.HandleFunc("GET issuer.test/keys", func(out http.ResponseWriter, _ *http.Request) {
		answer(out, http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: i.key.Public()}}})
	})
	mux.HandleFunc("GET issuer.test/me", func(out http.ResponseWriter, r *http.Request) {
		i.mu.Lock()
		defer i.mu.Unlock()
		subject := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		more, _ := i.people[subject][UserInfo].(Claims)
		claims := Claims{"sub": subject}
		maps.Copy(claims, more)
		answer(out, http.StatusOK, claims)
	})
	mux.Handle("idp.test/", &httputil.ReverseProxy{Transport: &http.Transport{DisableKeepAlives: true}, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: independentAddress})
		r.SetXForwarded()
	}})
}

func (i *Issuer) token(out http.ResponseWriter, r *http.Request, issuer string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	presented := cmp.Or(r.FormValue("code"), r.FormValue("refresh_token"))
	g := i.grants[presented]
	person, challenge := i.people[g.subject], sha256.Sum256([]byte(r.FormValue("code_verifier")))
	if _, password, _ := r.BasicAuth(); password != ClientSecret {
		answer(out, http.StatusUnauthorized, Claims{"error": "invalid_client"})
		return
	} else if person[Down] != nil {
		out.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	delete(i.grants, presented)
	if person == nil || g.redirect != r.FormValue("redirect_uri") || g.challenge != "" && g.challenge != base64.RawURLEncoding.EncodeToString(challenge[:]) {
		answer(out, http.StatusBadRequest, Claims{"error": "invalid_grant"})
		return
	}
	claims, key := Claims{"iss": issuer, "sub": g.subject, "aud": g.client, "nonce": g.nonce, "exp": time.Now().Add(time.Hour).Unix()}, i.key
	if maps.Copy(claims, person); person[Forged] != nil {
		_, key, _ = ed25519.GenerateKey(nil)
	}
	payload, _ := json.Marshal(claims)
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil)
	signed, _ := signer.Sign(payload)
	idToken, _ := signed.CompactSerialize()
	refresh := "refresh-" + rand.Text()
	i.grants[refresh] = grant{subject: g.subject, client: g.client}
	answer(out, http.StatusOK, Claims{"access_token": g.subject, "token_type": "Bearer", "refresh_token": refresh, "id_token": idToken})
}
