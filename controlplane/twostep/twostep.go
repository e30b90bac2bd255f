// Package twostep has the codes of two-step sign-in: RFC 6238's, and those for recovery.
package twostep

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base32"
	"fmt"
	"image/color"
	"strings"
	"time"
	"unicode"

	"github.com/boombuler/barcode/qr"
	"github.com/pquerna/otp/totp"

	"hutch.dev/hutch/internal/secret"
)

const (
	period = 30 * time.Second
	// Digits is the length of an authenticator's code.
	Digits                        = 6
	recoveryCodes, recoveryLength = 10, 16
)

// NewKey returns 160 random bits.
func NewKey() []byte {
	key := make([]byte, 20)
	rand.Read(key)
	return key
}

// Setup is what an authenticator is given.
type Setup struct {
	// Key is for typing in.
	Key secret.String
	// Path draws the QR code in an SVG of Size by Size, its margin included.
	Path secret.String
	Size int
}

// NewSetup describes a key.
func NewSetup(key []byte, issuer, account string) (Setup, error) {
	described, err := totp.Generate(totp.GenerateOpts{Issuer: issuer, AccountName: account, Secret: key})
	if err != nil {
		return Setup{}, err
	}
	code, err := qr.Encode(described.String(), qr.M, qr.Auto)
	if err != nil {
		return Setup{}, err
	}
	const margin = 4
	var path strings.Builder
	size := code.Bounds().Dx()
	for y := range size {
		for x := range size {
			if color.GrayModel.Convert(code.At(x, y)).(color.Gray).Y == 0 {
				fmt.Fprintf(&path, "M%d %dh1v1h-1z", x+margin, y+margin)
			}
		}
	}
	return Setup{secret.New(described.Secret()), secret.New(path.String()), size + 2*margin}, nil
}

// Clean drops what people add to a code: spaces, hyphens and letter case.
func Clean(code string) string {
	return strings.ToLower(strings.Join(strings.FieldsFunc(code, func(r rune) bool { return r == '-' || unicode.IsSpace(r) }), ""))
}

// Step returns the number of the period in which code was right, allowing one either way for clocks, or 0.
// The caller takes no step twice, and none before one that it has taken.
func Step(key []byte, code string, now time.Time) (step int64) {
	for _, at := range []time.Time{now.Add(-period), now, now.Add(period)} {
		want, err := totp.GenerateCode(base32.StdEncoding.EncodeToString(key), at)
		if err == nil && subtle.ConstantTimeCompare([]byte(want), []byte(Clean(code))) == 1 {
			step = at.Unix() / int64(period.Seconds())
		}
	}
	return step
}

// NewRecoveryCodes returns codes of 80 bits each.
func NewRecoveryCodes() []string {
	codes := make([]string, recoveryCodes)
	for i := range codes {
		text := strings.ToLower(rand.Text()[:recoveryLength])
		codes[i] = strings.Join([]string{text[:4], text[4:8], text[8:12], text[12:]}, "-")
	}
	return codes
}
