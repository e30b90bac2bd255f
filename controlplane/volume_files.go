package controlplane

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"strconv"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
)

// VolumePath names a file from the top of its volume, where ".." stops.
type VolumePath struct{ VolumeID, Path string }

// Rights are what to give a file. Nil leaves one as it is, or as is usual for a new file.
type Rights struct{ UID, GID, Mode *uint32 }

// VolumeEntry describes a file of a volume.
type VolumeEntry = guestproto.FileInfo

// volumeCall is an action on a volume's files, which the agent of a sandbox that has the volume carries out.
type volumeCall struct {
	*Plane
	who Actor
	action
	id      string
	request guestproto.Request
	upload  io.Reader
	guestproto.Handlers

	volume db.Volume
	wait   volumeWait
	// cutOff ends the call with an error.
	cutOff context.CancelCauseFunc
	// judged means that the policy has seen the call as one on a helper's files.
	judged bool
}

func (p *Plane) volumeCall(who Actor, op guestproto.Op, needs Permission, at VolumePath) *volumeCall {
	name := path.Clean("/" + at.Path)
	c := &volumeCall{
		Plane: p, who: who, id: at.VolumeID,
		action:  action{name: "volume.read", needs: needs, inputs: details{"operation": string(op), "path": name}, invalid: checkText("path", at.Path, limits.Path)},
		request: guestproto.Request{Op: guestproto.OpVolume, Path: name, Volume: &guestproto.VolumeCall{Op: op}},
	}
	if needs == FilesWrite {
		c.name, c.invalid = "volume.write", checkRequired("path", at.Path, limits.Path)
	}
	return c
}

func (c *volumeCall) set(r Rights, force bool) *volumeCall {
	c.request.Volume.UID, c.request.Volume.GID, c.request.Mode, c.request.Volume.Force = r.UID, r.GID, r.Mode, force
	c.invalid = cmp.Or(c.invalid, checkRange("uid", valueOr(r.UID, 0), 0, limits.OwnerID), checkRange("gid", valueOr(r.GID, 0), 0, limits.OwnerID),
		checkRange("mode", valueOr(r.Mode, 0), 0, 0o7777))
	if c.inputs["uid"], c.inputs["gid"], c.inputs["force"] = r.UID, r.GID, force; r.Mode != nil {
		c.inputs["mode"] = strconv.FormatUint(uint64(*r.Mode), 8)
	}
	return c
}

// faces returns the call as the file actions that it is, in a sandbox that has the volume at dir.
func (c *volumeCall) faces(dir string) []policy.Action {
	op, file := c.request.Volume.Op, details{"path": path.Join(dir, c.request.Path), "user": "root"}
	faces := []policy.Action{{Name: "files." + string(op), Attributes: file}}
	switch op {
	case guestproto.OpRemove:
		file["recursive"] = true
	case guestproto.OpMkdir, guestproto.OpChange:
		faces = append(faces, policy.Action{Name: "files.write", Attributes: file})
	}
	return faces
}

func (c *volumeCall) run(ctx context.Context) error {
	a := c.onVolume(c.who, c.action, c.id, &c.volume)
	if c.upload != nil {
		a.content = &c.upload
	}
	// A helper is judged beforehand, so that a refusal starts none and an approval's wait keeps none.
	find := a.prepare
	a.prepare = func(ctx context.Context) error {
		if err := find(ctx); err != nil {
			return err
		}
		holders, err := c.holdersOf(ctx, c.who.orgID, c.id)
		c.judged = len(holders) == 0 || holders[0].helper || holders[0].ReadOnly
		return err
	}
	a.resolve = func(a *action) {
		if c.judged {
			a.also = c.faces(usualPath(c.volume.Name))
		}
	}
	a.act = func(ctx context.Context, results details) error {
		ctx, cancel := context.WithTimeout(ctx, limits.VolumeCall)
		defer cancel()
		ctx, c.cutOff = context.WithCancelCause(ctx)
		defer c.cutOff(nil)
		err := c.reach(ctx, results)
		if cause := context.Cause(ctx); err != nil && fault.Is(cause, fault.SandboxBusy) {
			return cause
		}
		return err
	}
	return c.perform(ctx, c.who, a)
}

// reach makes the call, through another sandbox if the first ends before its agent has seen anything.
func (c *volumeCall) reach(ctx context.Context, results details) error {
	for {
		h, done, err := c.enter(ctx)
		if err != nil {
			return err
		}
		results["sandbox"] = h.row.ID
		begun, err := c.through(ctx, h)
		if done(); !fault.Is(err, fault.SandboxNotRunning) {
			return err
		} else if begun {
			return fault.New(fault.SandboxBusy, "sandbox %s, which had the volume %q, ended during the call", h.row.ID, c.volume.Name).Because("A change may have been made, or not.")
		} else if err := c.wait.pause(ctx, c.volume.Name); err != nil {
			return err
		}
	}
}

// through is an action of its own in a sandbox that is not a helper: that one's policy and its secrets' users count too.
func (c *volumeCall) through(ctx context.Context, h volumeHolder) (begun bool, err error) {
	c.request.Volume.Mount = h.Path
	call := func(ctx context.Context, _ details) error {
		return c.whileAwake(ctx, c.who, c.name, &h.row, func(node *fleet.Node) (bool, error) {
			err := c.agentOn(node, h.row)(ctx, &c.request, c.upload, c.Handlers)
			begun = !refused(err)
			return !begun, err
		})
	}
	if h.helper && c.judged {
		err = call(ctx, nil)
		return begun, err
	}
	faces := c.faces(h.Path)
	a := action{name: faces[0].Name, needs: c.needs, sandbox: h.row.ID, inputs: maps.Clone(c.inputs), also: faces[1:], act: call}
	maps.Copy(a.inputs, faces[0].Attributes)
	if a.prepare = func(ctx context.Context) error { return c.checkUse(ctx, c.who, h.row) }; c.upload != nil {
		a.content = &c.upload
	}
	err = c.perform(ctx, c.who, a)
	return begun, err
}

// describe makes a call whose answer is one file's description, and passes that to seen, if there is one.
func (c *volumeCall) describe(ctx context.Context, seen func(*VolumeEntry)) (entry *VolumeEntry, err error) {
	c.Reply = func(reply *guestproto.Reply) error {
		if entry != nil || len(reply.Files) != 1 || reply.Files[0].Size < 0 {
			return errBadAnswer()
		} else if entry = &reply.Files[0]; seen != nil {
			seen(entry)
		}
		return nil
	}
	if err = c.run(ctx); err == nil && entry == nil {
		err = errBadAnswer()
	}
	return answer(entry, err)
}

// StatInVolume describes a file, and doesn't follow a symlink.
func (p *Plane) StatInVolume(ctx context.Context, who Actor, at VolumePath) (*VolumeEntry, error) {
	return p.volumeCall(who, guestproto.OpStat, FilesRead, at).describe(ctx, nil)
}

// ListInVolume lists a directory, down to depth levels.
func (p *Plane) ListInVolume(ctx context.Context, who Actor, at VolumePath, depth int32) (entries []VolumeEntry, err error) {
	c, size := p.volumeCall(who, guestproto.OpList, FilesRead, at), 0
	c.request.Volume.Depth, c.inputs["depth"] = depth, depth
	if depth < 1 {
		c.invalid = invalid("depth is %d, and must be at least 1", depth)
	}
	c.Reply = func(reply *guestproto.Reply) error {
		for _, file := range reply.Files {
			if size += len(file.Path) + len(file.Target) + len(file.Type); size > limits.Listing || len(entries) >= limits.DirectoryEntries {
				return fault.New(fault.LimitExceeded, "the listing's paths take over %d MiB", limits.Listing/limits.MiB).Remedy("List a directory below it, or less deeply.")
			}
			entries = append(entries, file)
		}
		return nil
	}
	if err := c.run(ctx); err != nil {
		return nil, err
	}
	return entries, nil
}

// ReadInVolume streams a file. To is told of it before its first byte, and returns where the bytes go.
func (p *Plane) ReadInVolume(ctx context.Context, who Actor, at VolumePath, to func(*VolumeEntry) io.Writer) error {
	var out io.Writer
	var left int64
	c := p.volumeCall(who, guestproto.OpRead, FilesRead, at)
	c.Data = func(data []byte) error {
		if left -= int64(len(data)); out == nil || left < 0 {
			return errBadAnswer()
		}
		_, err := out.Write(data)
		return err
	}
	_, err := c.describe(ctx, func(entry *VolumeEntry) { out, left = to(entry), entry.Size })
	if err == nil && left > 0 {
		return errBadAnswer()
	}
	return err
}

// WriteInVolume puts a file in place once all of it has come. Only with force does it replace one, or make its parents.
func (p *Plane) WriteInVolume(ctx context.Context, who Actor, at VolumePath, r Rights, force bool, content io.Reader) (*VolumeEntry, error) {
	c := p.volumeCall(who, guestproto.OpWrite, FilesWrite, at).set(r, force)
	c.upload = content
	return c.describe(ctx, nil)
}

// MakeDirInVolume makes a directory. With force it makes the parents too, and leaves one that is there as it is.
func (p *Plane) MakeDirInVolume(ctx context.Context, who Actor, at VolumePath, r Rights, force bool) (*VolumeEntry, error) {
	return p.volumeCall(who, guestproto.OpMkdir, FilesWrite, at).set(r, force).describe(ctx, nil)
}

// ChangeInVolume sets a file's owners and its mode. It follows a symlink.
func (p *Plane) ChangeInVolume(ctx context.Context, who Actor, at VolumePath, r Rights) (*VolumeEntry, error) {
	return p.volumeCall(who, guestproto.OpChange, FilesWrite, at).set(r, false).describe(ctx, nil)
}

// RemoveInVolume removes a file, or a directory with all that it holds.
func (p *Plane) RemoveInVolume(ctx context.Context, who Actor, at VolumePath) error {
	return p.volumeCall(who, guestproto.OpRemove, FilesWrite, at).run(ctx)
}
