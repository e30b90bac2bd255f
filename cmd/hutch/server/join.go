package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/identity"
	"hutch.dev/hutch/nodefleet/node"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// joinFlags are those of a node whose identity is in its own directory.
type joinFlags struct {
	join, tokenFile, name, advertise string

	// These are set by check, and may stay nil.
	url   *url.URL
	token *joining.Token
}

func (f *joinFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.join, "join", "", "the installation's public URL, which the node joins, and tells its address at each start")
	flags.StringVar(&f.tokenFile, "join-token-file", "", "a file with what 'hutch admin join-token' printed, which is needed only once")
	flags.StringVar(&f.name, "name", "", "the name to join under (default: the token's, else the host's)")
	flags.StringVar(&f.advertise, "advertise", "", "where replicas reach this node, as HOST:PORT (default: --listen, or its port at the address from which --join is reached)")
}

// check changes nothing. A node that has a file from add-node takes none of the flags.
func (f *joinFlags) check(dir string, hasFile bool) error {
	if hasFile {
		return unless(f.join+f.tokenFile+f.name+f.advertise == "", "--identity goes with none of --join, --join-token-file, --name and --advertise")
	}
	keeper, err := identity.Open(dir)
	if err != nil {
		return of("data-dir", err)
	}
	has := keeper.Identity()
	var badURL, badName, badAddress error
	if f.join != "" {
		f.url, badURL = identity.ParseURL(f.join)
	} else if has == nil {
		badURL = errors.New("it is missing, and the node has not joined: give the installation's URL and --join-token-file, or --identity with the file that `hutch admin add-node` wrote")
	} else if f.advertise != "" {
		badURL = errors.New("it is missing, and is where the node tells of --advertise")
	}
	if f.name != "" {
		if f.name, badName = joining.ParseName(f.name); badName == nil && has != nil && f.name != has.Claims().Name {
			badName = fmt.Errorf("%s is that of node %s, whose sandboxes go by that name: leave the flag out, or use another directory", dir, has.Claims().Name)
		}
	}
	if f.advertise != "" {
		f.advertise, badAddress = joining.ParseAddress(f.advertise)
	}
	return errors.Join(of("join", badURL), of("name", badName), of("advertise", badAddress), of("join-token-file", f.readToken(dir, has)))
}

// readToken lets a node that has joined start whatever has become of the file.
func (f *joinFlags) readToken(dir string, has *pki.Identity) error {
	if f.join == "" {
		return nil
	} else if f.tokenFile == "" {
		return unless(has != nil, "it is missing, and the node has not joined: `hutch admin join-token` prints a token")
	} else if _, err := joining.ParseToken([]byte(f.tokenFile)); err == nil {
		return errors.New("it takes the name of a file, and not the token, which other users could see")
	}
	var token joining.Token
	var text []byte
	file, err := os.Open(f.tokenFile)
	if err == nil {
		defer file.Close()
		if text, err = io.ReadAll(io.LimitReader(file, limits.JoinMessage)); err == nil {
			token, err = joining.ParseToken(text)
		}
	}
	switch {
	case err != nil && has == nil:
		return err
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		log.Warn("--join-token-file can't be used, which this node doesn't need", "error", err)
	case err != nil, has != nil && has.Claims().Enrolment == token.ID():
	case has != nil && has.Authority() != token.Authority:
		return fmt.Errorf("the token is for another installation than the one that this node has joined: remove %s to join it, which ends the node's sandboxes",
			filepath.Join(dir, identity.File))
	default:
		f.token = &token
	}
	return nil
}

// nodeIdentity is add-node's file, or what a node that has joined keeps.
type nodeIdentity interface{ ServerConfig() *tls.Config }

func renewing(id nodeIdentity, handler http.Handler) http.Handler {
	if keeper, joined := id.(*identity.Keeper); joined {
		return keeper.Renewing(handler)
	}
	return handler
}

// serve calls run once the node has an identity: the one from add-node's file, unless that is zero.
func (f *joinFlags) serve(ctx context.Context, n *node.Node, listener net.Listener, given pki.Identity, network *outbound.Network, run func(nodeIdentity) error) error {
	defer listener.Close()
	if given.Certificate().Leaf != nil {
		return run(given)
	}
	keeper, later, err := f.establish(ctx, n.Dir, n.Info().Tier, listener.Addr(), network)
	if err != nil {
		return err
	}
	var group sync.WaitGroup
	defer group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group.Go(func() { later(ctx) })
	return run(keeper)
}

// establish returns once the node has an identity. One that has it already waits for no replica, and must run later meanwhile.
// The caller holds the directory's lock.
func (f *joinFlags) establish(ctx context.Context, dir, declared string, listener net.Addr, network *outbound.Network) (_ *identity.Keeper, later func(context.Context), _ error) {
	keeper, err := identity.Open(dir)
	if err != nil {
		return nil, nil, err
	}
	keeper.Changed = func(c pki.Claims) { fmt.Println(allowance(c, declared)) }
	door := identity.NewDoor(f.url, network)
	ask := func(ctx context.Context, request func(address string) error) error {
		return untilReached(ctx, func() error {
			address, err := f.address(ctx, door, listener.(*net.TCPAddr))
			if err != nil {
				return err
			}
			return request(address)
		})
	}
	join := func(ctx context.Context) error {
		host, _ := os.Hostname()
		host, _, _ = strings.Cut(host, ".")
		return ask(ctx, func(address string) error {
			return keeper.Join(ctx, door.Send, *f.token, joining.Statement{Name: f.name, Suggested: host, Address: address})
		})
	}
	if keeper.Identity() == nil {
		if f.token == nil {
			return nil, nil, fmt.Errorf("%s has gone", filepath.Join(dir, identity.File))
		}
		return keeper, func(context.Context) {}, join(ctx)
	}
	keeper.Changed(keeper.Identity().Claims())
	return keeper, func(ctx context.Context) {
		if f.token != nil {
			err := join(ctx)
			if err == nil || ctx.Err() != nil {
				return
			}
			log.Warn("the new join token is of no use, so the node keeps its identity", "error", inFull(err))
		}
		if f.url == nil {
			return
		} else if err := ask(ctx, func(address string) error { return keeper.Announce(ctx, door.Send, address) }); err != nil && ctx.Err() == nil {
			log.Error("the control plane has not taken this node's address", "error", inFull(err))
		}
	}, nil
}

func inFull(err error) string {
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return fmt.Sprintf("%s. %s %s", e.Message, e.Cause, e.Remediation)
	}
	return err.Error()
}

func allowance(c pki.Claims, declared string) string {
	text := fmt.Sprintf("This is node %s, which replicas reach at %s. It is allowed the tier %s at most", c.Name, c.Address, c.MaxTier)
	if tier.Compare(declared, c.MaxTier) > 0 {
		text += ", and counts as that although it declares " + declared
	}
	return text + "."
}

func (f *joinFlags) address(ctx context.Context, door identity.Door, listener *net.TCPAddr) (string, error) {
	if f.advertise != "" || !listener.IP.IsUnspecified() {
		return cmp.Or(f.advertise, listener.String()), nil
	}
	host, err := door.LocalAddress(ctx)
	return net.JoinHostPort(host, fmt.Sprint(listener.Port)), err
}

// untilReached repeats a request for as long as no replica has decided on it.
func untilReached(ctx context.Context, request func() error) error {
	var last string
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 15*time.Second) {
		err := request()
		if _, again := errors.AsType[identity.Unreached](err); !again {
			return err
		} else if text := inFull(err); text != last && ctx.Err() == nil {
			last = text
			log.Warn("can't reach the control plane at --join, and will keep trying", "error", text)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// enrolLocalNode gives the node whose directory is on this host an identity, unless it has one. It needs no replica.
func enrolLocalNode(ctx context.Context, plane *controlplane.Plane, dir, name, address, maxTier string) error {
	keeper, err := identity.Open(dir)
	if err != nil || keeper.Identity() != nil {
		return err
	} else if runtime, err := node.RuntimeOf(dir); err != nil || runtime != "" {
		// Under another name, they would be destroyed as strays.
		return cmp.Or(err, fmt.Errorf("%s has the sandboxes of a node that was set up in another way: name its file as `identity` under `node` in the configuration, "+
			"or give the new node another `data-dir` there, and run this again", dir))
	}
	operator, _, err := plane.Operator(ctx)
	if err != nil {
		return err
	}
	// It replaces, as an earlier try may have got as far as the database.
	made, err := plane.CreateJoinToken(ctx, operator, &hutchv1.CreateJoinTokenRequest{MaxTier: maxTier, Name: name, Address: address, Replace: true})
	if err != nil {
		return err
	}
	token, err := joining.ParseToken([]byte(made.Secret))
	if err != nil {
		return err
	}
	return keeper.Join(ctx, plane.Join, token, joining.Statement{})
}
