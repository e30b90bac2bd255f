package preview

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

// Go's HTTP/2 server can't send a 101, so no test of the whole product has an app that does.
func TestAnInterim101IsNotPassedOn(t *testing.T) {
	for interim, want := range map[int]int{http.StatusSwitchingProtocols: http.StatusOK, http.StatusEarlyHints: http.StatusEarlyHints} {
		first := httptest.NewRecorder()
		w := faithfulWriter{first, &visit{w: first, in: httptest.NewRequest(http.MethodGet, "/", nil)}}
		w.WriteHeader(interim)
		if w.WriteHeader(http.StatusOK); first.Code != want {
			t.Errorf("after %d, the first status is %d, not %d", interim, first.Code, want)
		}
	}
}
