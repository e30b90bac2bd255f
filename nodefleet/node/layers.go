package node

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/rpcerr"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/guest/changes"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

func noRoom(format string, args ...any) *fault.Error {
	return fault.New(fault.NoCapacity, "the node has no room for the template").Because(format, args...).
		Remedy("Terminate unused sandboxes, or have the operator raise --cache-mib or free the node's disk.")
}

func (s service) CheckLayers(ctx context.Context, req *nodev1.CheckLayersRequest) (*nodev1.CheckLayersResponse, error) {
	missing, err := s.missingLayers(ctx, req.Template)
	if err != nil {
		return nil, rpcerr.Encode(s.public(ctx, err, ""), "")
	}
	return &nodev1.CheckLayersResponse{Missing: missing}, nil
}

func (n *Node) missingLayers(ctx context.Context, t *nodev1.Template) (digests []string, err error) {
	var all []string
	var space int64
	for _, layer := range t.GetLayers() {
		all, space = append(all, layer.Digest), space+layer.Space
	}
	if space > n.cache.Capacity {
		return nil, noRoom("It takes %d MiB, and the node's cache holds %d.", space/limits.MiB, n.cache.Capacity/limits.MiB)
	}
	lease, err := n.cache.Hold(t.GetScope(), all...)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	missing, err := lease.Missing(ctx)
	for _, i := range missing {
		digests = append(digests, all[i])
	}
	return digests, err
}

func (s service) DropScope(ctx context.Context, req *nodev1.DropScopeRequest) (*nodev1.DropScopeResponse, error) {
	if !ids.Valid(req.Scope) {
		return nil, rpcerr.Encode(fault.New(fault.InvalidArgument, "%q is no scope", req.Scope), "")
	}
	s.pools.drain(func(k kind) bool { return k.scope == req.Scope })
	if runtime, ok := s.Runtime.(box.Forgetful); ok {
		if err := runtime.Forget(s.disks, req.Scope); err != nil {
			return nil, rpcerr.Encode(s.public(ctx, err, ""), "")
		}
	}
	s.cache.Drop(req.Scope)
	return &nodev1.DropScopeResponse{}, nil
}

// putLayer takes an uncompressed layer. Its sender waits for "100 Continue", so a refusal costs no transfer.
func (n *Node) putLayer(w http.ResponseWriter, r *http.Request) {
	space, _ := strconv.ParseInt(r.URL.Query().Get("space"), 10, 64)
	body := &patientReader{Reader: r.Body, control: http.NewResponseController(w)}
	put := func() error {
		return n.cache.Put(r.Context(), r.PathValue("scope"), r.PathValue("digest"), max(space, 0), body)
	}
	err := put()
	if errors.Is(err, disk.ErrFull) && !body.begun && n.pools.drain(func(k kind) bool { return k.image != nil }) {
		err = put()
	}
	if errors.Is(err, disk.ErrFull) {
		err = noRoom("%v.", err)
	}
	if err != nil {
		n.refuse(w, r, err, "")
	}
}

// patientReader gives up on a replica that has gone silent, whose layer others may be waiting for.
type patientReader struct {
	io.Reader
	control *http.ResponseController
	begun   bool
	renewed time.Time
}

func (r *patientReader) Read(p []byte) (int, error) {
	if r.begun = true; time.Since(r.renewed) > time.Second {
		r.renewed = time.Now()
		_ = r.control.SetReadDeadline(r.renewed.Add(2 * silence))
	}
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fault.New(fault.Canceled, "the upload broke off")
	}
	return n, err
}

// frames answers as an agent would, so that the reader learns whether a layer is whole, and else why not.
type frames struct{ to io.Writer }

func (f frames) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; rest = rest[min(len(rest), guestproto.Chunk):] {
		if _, err := f.to.Write(guestproto.Append(nil, guestproto.KindData, rest[:min(len(rest), guestproto.Chunk)])); err != nil {
			return 0, errReaderGone
		}
	}
	return len(p), nil
}

var errReaderGone = errors.New("the replica has stopped reading")

func (n *Node) framed(write func(*http.Request, frames) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		last := guestproto.Append(nil, guestproto.KindEnd, nil)
		if err := write(r, frames{w}); errors.Is(err, errReaderGone) {
			return
		} else if err != nil {
			last = guestproto.AppendJSON(nil, guestproto.KindError, n.public(r.Context(), err, r.PathValue("sandbox")))
		}
		_, _ = w.Write(last)
	}
}

func (n *Node) writeBuiltin(r *http.Request, out frames) error {
	t, err := n.Templates.Find(r.PathValue("digest"))
	if err != nil {
		return err
	}
	root, err := os.Open(t.RootFS)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := out.to.Write(guestproto.AppendJSON(nil, guestproto.KindReply, guestproto.Reply{Image: &t.Image, Startup: &t.Startup})); err != nil {
		return err
	}
	return changes.Write(out, int(root.Fd()), "dev")
}

// changesPatience bounds a virtual machine's whole answer.
const changesPatience = time.Hour

// writeChanges sends what a step of a build has written. Its sandbox is of no use afterwards.
func (n *Node) writeChanges(r *http.Request, out frames) error {
	ctx, s, skip := r.Context(), n.find(r.PathValue("sandbox")), r.URL.Query()["skip"]
	if s == nil {
		return notHere(r.PathValue("sandbox"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil || s.slot.box == nil || s.claim.Image == nil || !s.claim.Image.Build {
		return notHere(s.claim.SandboxID)
	}
	if err := box.Ask(ctx, s.slot.box, &guestproto.Request{Op: guestproto.OpFinish}, time.Minute, nil); err != nil {
		return err
	}
	if !n.info.HostMounts {
		return box.Call(ctx, s.slot.box, &guestproto.Request{Op: guestproto.OpChanges, Skip: skip}, changesPatience, guestproto.Handlers{Data: func(data []byte) error {
			_, err := out.Write(data)
			return err
		}})
	}
	if err := n.stop(s.slot); err != nil {
		return err
	}
	image, err := n.disks.Open(ctx, s.slot.id)
	if err != nil {
		return err
	}
	defer image.Close()
	mount, _, err := cell.MountDisk(image)
	if err != nil {
		return err
	}
	defer mount.Close()
	upper, err := unix.Openat(int(mount.Fd()), "upper", unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(upper)
	return changes.Write(out, upper, skip...)
}
