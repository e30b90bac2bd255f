package harness

import (
	"testing"

	hutch "hutch.dev/hutch/sdk/go"
)

// StartCounter starts a process whose count is in its memory alone.
func StartCounter(t testing.TB, sb *hutch.Sandbox) {
	t.Helper()
	Sh(t, sb, `mkfifo /dev/shm/tick /dev/shm/tock
		sh -c 'n=0; while :; do read -r _ </dev/shm/tick; n=$((n+1)); echo $n >/dev/shm/tock; done' >/dev/null 2>&1 &`)
}

// CountScript adds one and prints the count, or "gone" if the sandbox's processes have ended.
const CountScript = `if [ -p /dev/shm/tick ]; then echo >/dev/shm/tick; cat /dev/shm/tock; else echo gone; fi`

// Count runs CountScript.
func Count(t testing.TB, sb *hutch.Sandbox) string {
	t.Helper()
	return Sh(t, sb, CountScript)
}
