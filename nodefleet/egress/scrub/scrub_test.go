package scrub

import (
	"bytes"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
)

const value = `sk/live+9f"3 &é?>>>`

func TestEachFormIsMasked(t *testing.T) {
	forms := []string{value, "sk%2Flive%2B9f%223+%26%C3%A9%3F%3E%3E%3E", `sk\/live+9f\"3 &é?>>>`, `sk/live+9f\"3 \u0026é?\u003e\u003e\u003e`}
	for _, form := range forms {
		if got, want := Forms(value).Text("("+form+")"), "("+strings.Repeat("*", len(form))+")"; got != want {
			t.Errorf("got %s", got)
		}
	}
	for before := range 6 {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			text := encoding.EncodeToString([]byte("......"[:before] + value + "!"))
			if got := Forms(value).Text(text); strings.Count(got, "*") < len(value)*8/6-1 {
				t.Errorf("%s becomes %s", text, got)
			}
		}
	}
}

// checkPieces holds a stream to the scrubbing of the whole, but for the first bytes of a needle that a piece ends with.
func checkPieces(t *testing.T, text []byte, size func() int) {
	needles := Needles{[]byte("abcdefgh"), []byte("cdeXYZcd")}
	stream, got := Stream{Needles: needles}, []byte(nil)
	for rest := text; len(rest) > 0; {
		n := min(size(), len(rest))
		got, rest = append(got, stream.Next(rest[:n], false)...), rest[n:]
	}
	got = append(got, stream.Next(nil, true)...)
	if len(got) != len(text) {
		t.Fatalf("%q becomes %q", text, got)
	}
	hidden, may := make([]bool, len(text)), make([]bool, len(text))
	for _, needle := range needles {
		for i, last := 0, -len(needle); i < len(text); i++ {
			if bytes.HasPrefix(text[i:], needle) {
				for j := range needle {
					may[i+j], hidden[i+j] = true, hidden[i+j] || j >= passed && i-last >= len(needle)
				}
				last = i
			}
		}
		if bytes.Contains(got, needle) {
			t.Fatalf("%q becomes %q", text, got)
		}
	}
	for i := range text {
		if hidden[i] && got[i] != mask || !may[i] && got[i] != text[i] {
			t.Fatalf("%q becomes %q, which is wrong at %d", text, got, i)
		}
	}
}

func TestHowAStreamIsCutDoesNotMatter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"abcdefgh", "abcde", "XYZcd", "cdeXYZcd", "a", "efgh", "\n"}
	for range 20_000 {
		var text []byte
		for range random.IntN(8) {
			text = append(text, parts[random.IntN(len(parts))]...)
		}
		checkPieces(t, text, func() int { return random.IntN(12) })
	}
}

func FuzzStream(f *testing.F) {
	f.Add([]byte("xabcdefghabcdeXYZcd"), uint8(3))
	f.Fuzz(func(t *testing.T, text []byte, size uint8) { checkPieces(t, text, func() int { return 1 + int(size) }) })
}

func TestOnlyALongStartIsHeldBack(t *testing.T) {
	for piece, want := range map[string]string{"data: sk/live\n\n": "data: sk/live\n\n", "ask/": "ask/", "a sk/l": "a "} {
		stream := Stream{Needles: Forms(value)}
		if got := string(stream.Next([]byte(piece), false)); got != want {
			t.Errorf("of %q, %q is sent", piece, got)
		}
	}
}

// messages returns the payloads of whole data messages, and of control frames.
func messages(frames []byte) (all []string) {
	var message []byte
	for r := bytes.NewReader(frames); ; {
		first, length, err := readHeader(r)
		if err != nil || length > uint64(r.Len()) {
			return all
		}
		payload := make([]byte, length)
		if _, _ = r.Read(payload); first&controlBit != 0 {
			all = append(all, string(payload))
		} else if message = append(message, payload...); first&finalBit != 0 {
			all, message = append(all, string(message)), nil
		}
	}
}

func TestWebSocketMessagesAreScrubbedAcrossFragments(t *testing.T) {
	long, hidden := strings.Repeat("x", maxFragment-8), strings.Repeat("*", len(value))
	frames := bytes.Join([][]byte{
		encodeFrame(1, []byte("a "+value[:9])), encodeFrame(finalBit|9, []byte(value)), encodeFrame(finalBit, []byte(value[9:])),
		encodeFrame(finalBit|2, []byte(long+value)), encodeFrame(finalBit|1, []byte(value[:9])), encodeFrame(finalBit|1, nil),
	}, nil)
	out, err := io.ReadAll(Forms(value).WebSocket(bytes.NewReader(frames)))
	if got, want := strings.Join(messages(out), "|"), hidden+"|a "+hidden+"|"+long+hidden+"|"+value[:9]+"|"; got != want || err != nil {
		t.Errorf("got %q, %v", strings.ReplaceAll(got, long, "LONG"), err)
	}
	if _, err := io.ReadAll(Forms(value).WebSocket(bytes.NewReader(encodeFrame(finalBit|0x40|1, []byte("x"))))); err == nil {
		t.Error("a compressed frame passed")
	}
}

func FuzzWebSocket(f *testing.F) {
	f.Add(append(encodeFrame(1, []byte("abcd")), encodeFrame(finalBit, []byte("efgh"))...))
	f.Add([]byte{finalBit | 2, length64, 255, 255, 255, 255, 255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, frames []byte) {
		out, _ := io.ReadAll(Needles{[]byte("abcdefgh")}.WebSocket(bytes.NewReader(frames)))
		got, given := messages(out), messages(frames)
		for i := range max(len(got), len(given)) {
			if i >= min(len(got), len(given)) || len(got[i]) != len(given[i]) || strings.Contains(got[i], "abcdefgh") {
				t.Fatalf("%q becomes %q", given, got)
			}
		}
	})
}

func TestARequestAsksOnlyForWhatCanBeScrubbed(t *testing.T) {
	for given, want := range map[string]string{"br, GZIP;q=0.5": "gzip", "gzip; q=0.0, br": "identity", "zstd": "identity"} {
		header := http.Header{"Accept-Encoding": {given}, "Sec-Websocket-Extensions": {"permessage-deflate"}}
		if Prepare(header); len(header) != 1 || header.Get("Accept-Encoding") != want {
			t.Errorf("%s becomes %v", given, header)
		}
	}
}
