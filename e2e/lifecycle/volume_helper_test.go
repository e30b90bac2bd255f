package lifecycle

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
)

func TestAVolumesOldHelperIsSavedAlthoughCallsGoOn(t *testing.T) {
	Parallel(t)
	send := func(method, path, token, body string) []byte {
		req := Must(http.NewRequestWithContext(t.Context(), method, dev.URL+"/e2b"+path, strings.NewReader(body)))
		req.Close = true
		if token == "" {
			req.Header.Set("X-API-Key", dev.Env("dev.env")["E2B_API_KEY"])
		} else {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		res, err := http.DefaultClient.Do(req)
		OK(t, err)
		defer res.Body.Close()
		answer := Must(io.ReadAll(res.Body))
		if res.StatusCode >= http.StatusBadRequest {
			t.Fatalf("%s %s: %s", method, path, answer)
		}
		return answer
	}
	name := unique("v")
	var made map[string]string
	OK(t, json.Unmarshal(send(http.MethodPost, "/volumes", "", `{"name":"`+name+`"}`), &made))
	file := "/volumecontent/" + made["volumeID"] + "/file?path=f"
	send(http.MethodPut, file, made["token"], "kept")
	Equal(t, "from a young helper", string(send(http.MethodGet, file, made["token"], "")), "kept")
	before := Must(dev.Client.Volume(t.Context(), name))
	Equal(t, "saved early", before.SavedAt != nil, false)

	database := Must(dev.Database(t.Context()))
	defer database.Close(t.Context())
	Must(database.Exec(t.Context(), "UPDATE sandboxes SET created_at = created_at - interval '6 minutes' WHERE id = $1", before.Writer))
	Equal(t, "from the next", string(send(http.MethodGet, file, made["token"], "")), "kept")
	Equal(t, "saved", Must(dev.Client.Volume(t.Context(), name)).SavedAt != nil, true)
	OK(t, dev.Client.DeleteVolume(t.Context(), name))
}
