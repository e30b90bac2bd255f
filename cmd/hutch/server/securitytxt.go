package server

import (
	"errors"
	"io/fs"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/securitytxt"
)

// securityFlag names the file that says where to report a vulnerability.
type securityFlag struct{ path string }

func (f *securityFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.path, "security-txt", "", "a file to serve at "+securitytxt.Path+" while it is filled in and has not expired")
}

// check lets pass what is wrong in the file, as a replica must start on the day after it has expired.
func (f *securityFlag) check() error {
	_, err := securitytxt.Read(f.path, time.Now())
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable && f.path != "" {
		return of("security-txt", err)
	}
	return nil
}

func (f *securityFlag) mount(router chi.Router) {
	if f.path != "" {
		handler := securitytxt.Handler(f.path, log)
		router.Method("GET", securitytxt.Path, handler)
		router.Method("HEAD", securitytxt.Path, handler)
	}
}
