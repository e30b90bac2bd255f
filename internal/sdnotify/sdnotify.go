// Package sdnotify tells systemd how a service is doing, as sd_notify(3) describes. Under anything else it does nothing.
package sdnotify

import (
	"net"
	"os"
	"sync"
	"time"
)

const variable = "NOTIFY_SOCKET"

// socket is taken out of the environment, as runsc and others that find it there would speak for the service.
var socket = sync.OnceValue(func() string {
	defer os.Unsetenv(variable)
	return os.Getenv(variable)
})

// Starting comes before the service runs any program.
func Starting() error { return send("STATUS=Starting") }

// Ready ends `systemctl start`.
func Ready() error { return send("READY=1\nSTATUS=Running") }

// Stopping says that a shutdown has begun.
func Stopping() error { return send("STOPPING=1\nSTATUS=Stopping") }

func send(state string) error {
	if socket() == "" {
		return nil
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: socket()})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetWriteDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return err
	}
	_, err = conn.Write([]byte(state))
	return err
}
