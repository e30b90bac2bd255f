package world

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// ClientSecret is that of every client of the provider.
const ClientSecret = "the-clients-own-secret"

// Provider is a strict OAuth server: it wants PKCE, and takes each code and each refresh token once.
// It consents at once. https://api.test/me answers 200 to a token that it has issued and not revoked.
type Provider struct {
	world *World

	mu sync.Mutex
	// codes have their challenge and redirect URI.
	codes           map[string][2]string
	access, refresh map[string]bool
	state           ProviderState
}

// ProviderState is how the provider behaves, and what it has seen.
type ProviderState struct {
	// Lifetime is a token's, in seconds. Down answers 503, and Forgetful takes no refresh token.
	Lifetime        int
	Down, Forgetful bool
	// Reuses counts refresh tokens that came a second time.
	Refreshes, Reuses int
}

func newProvider(w *World) *Provider {
	return &Provider{world: w, codes: map[string][2]string{}, access: map[string]bool{}, refresh: map[string]bool{}, state: ProviderState{Lifetime: 3600}}
}

// Change calls change, which may be nil, and returns the state.
func (p *Provider) Change(change func(*ProviderState)) ProviderState {
	p.mu.Lock()
	defer p.mu.Unlock()
	if change != nil {
		change(&p.state)
	}
	return p.state
}

// Valid reports whether a token works.
func (p *Provider) Valid(token string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.access[token] || p.refresh[token]
}

func (p *Provider) addTo(mux *http.ServeMux) {
	locked := func(pattern string, serve http.HandlerFunc) {
		mux.HandleFunc(pattern, func(out http.ResponseWriter, r *http.Request) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if _, password, _ := r.BasicAuth(); p.state.Down {
				out.WriteHeader(http.StatusServiceUnavailable)
			} else if r.Method == http.MethodPost && password != ClientSecret {
				out.WriteHeader(http.StatusUnauthorized)
			} else {
				serve(out, r)
			}
		})
	}
	locked("GET oauth.test/authorize", func(out http.ResponseWriter, r *http.Request) {
		code := rand.Text()
		if r.FormValue("code_challenge_method") == "S256" {
			p.codes[code] = [2]string{r.FormValue("code_challenge"), r.FormValue("redirect_uri")}
		}
		http.Redirect(out, r, r.FormValue("redirect_uri")+"?"+url.Values{"code": {code}, "state": {r.FormValue("state")}}.Encode(), http.StatusFound)
	})
	locked("POST oauth.test/token", p.token)
	locked("POST oauth.test/revoke", func(_ http.ResponseWriter, r *http.Request) {
		p.world.note("revoke %s", r.FormValue("token"))
		delete(p.access, r.FormValue("token"))
		delete(p.refresh, r.FormValue("token"))
	})
	mux.HandleFunc("api.test/me", func(out http.ResponseWriter, r *http.Request) {
		if !p.Valid(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
			out.WriteHeader(http.StatusUnauthorized)
		}
	})
}

func (p *Provider) token(out http.ResponseWriter, r *http.Request) {
	out.Header().Set("Content-Type", "application/json")
	challenge := sha256.Sum256([]byte(r.FormValue("code_verifier")))
	granted := p.codes[r.FormValue("code")] == [2]string{base64.RawURLEncoding.EncodeToString(challenge[:]), r.FormValue("redirect_uri")}
	delete(p.codes, r.FormValue("code"))
	if old := r.FormValue("refresh_token"); old != "" && !p.state.Forgetful {
		if granted = p.refresh[old]; granted {
			p.state.Refreshes++
		} else {
			p.state.Reuses++
		}
		delete(p.refresh, old)
	}
	if !granted {
		out.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(out).Encode(map[string]any{"error": "invalid_grant", "error_description": r.Form.Encode()})
		return
	}
	access, refresh := "access-"+rand.Text(), "refresh-"+rand.Text()
	p.access[access], p.refresh[refresh] = true, true
	p.world.note("issue %s %s", access, refresh)
	_ = json.NewEncoder(out).Encode(map[string]any{"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": p.state.Lifetime})
}
