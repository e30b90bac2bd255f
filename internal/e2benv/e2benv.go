// Package e2benv has what E2B's clients must be told to reach Hutch.
package e2benv

import (
	"cmp"
	"fmt"
	"strings"
)

// The paths under an installation's URL.
const (
	APIPath     = "/e2b"
	SandboxPath = APIPath + "/sandbox"
)

// Older clients refuse a key that is not keyPrefix and hexadecimal digits.
const keyPrefix, nativePrefix = "e2b_", "hutch_live_"

// NativeKey returns the API key that a client's stands for. One that is native already stays as it is.
func NativeKey(key string) string {
	if digits, ok := strings.CutPrefix(key, keyPrefix); ok {
		return nativePrefix + digits
	}
	return key
}

// Domain is what sandboxes' hosts end in. Without previews it is one that never resolves, as a client would otherwise
// take E2B's own, and send tokens there.
func Domain(previewHost string) string { return cmp.Or(previewHost, "no-previews.invalid") }

// Lines returns the variables for an API key, as NAME=value lines.
func Lines(publicURL, previewHost, key string) string {
	base := strings.TrimSuffix(publicURL, "/")
	return fmt.Sprintf("E2B_API_KEY=%s\nE2B_API_URL=%s\nE2B_SANDBOX_URL=%s\nE2B_VOLUME_API_URL=%[2]s\nE2B_DOMAIN=%[4]s\n",
		keyPrefix+strings.TrimPrefix(key, nativePrefix), base+APIPath, base+SandboxPath, Domain(previewHost))
}
