package app

import (
	"context"
	"fmt"
	"os"
	"strings"

	hutch "hutch.dev/hutch/sdk/go"
)

// Start copies the running program into a sandbox, and returns once it listens there.
func Start(ctx context.Context, sb *hutch.Sandbox, addresses ...string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	if _, err := sb.Files.Write(ctx, "app", self, 0o755); err != nil {
		return err
	}
	script := fmt.Sprintf(`setsid ./app %s '%s' >app.log 2>&1 & until [ -e listening ]; do kill -0 $! || { cat app.log; exit 1; }; sleep .02; done`, Argument, strings.Join(addresses, "' '"))
	result, err := sb.Exec(ctx, hutch.Shell(script))
	if err == nil && result.Exit.Code != 0 {
		return fmt.Errorf("the app did not start: %s", result.Stdout)
	}
	return err
}
