// Package image keeps OCI images in an org's store, and gets them from registries and archives.
//
// A layer is stored as its uncompressed archive, under that archive's digest. So the images of one org share it
// whichever registry it came from and however that had compressed it, and an export is byte for byte what was imported.
package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/layer"
	"hutch.dev/hutch/internal/limits"
)

// The labels in which a template's own settings travel.
const (
	startupLabel = "dev.hutch.startup.v1"
	dockerLabel  = "dev.hutch.docker"
)

// Config is what Hutch keeps of an image's configuration. The names are OCI's, and Docker's for the last two.
// Its encoding is part of every digest.
type Config struct {
	User         string              `json:",omitempty"`
	ExposedPorts map[string]struct{} `json:",omitempty"`
	Env          []string            `json:",omitempty"`
	Entrypoint   []string            `json:",omitempty"`
	Cmd          []string            `json:",omitempty"`
	Volumes      map[string]struct{} `json:",omitempty"`
	WorkingDir   string              `json:",omitempty"`
	Labels       map[string]string   `json:",omitempty"`
	StopSignal   string              `json:",omitempty"`
	Shell        []string            `json:",omitempty"`
	OnBuild      []string            `json:",omitempty"`
}

// Image is a configuration, and the layers that it is of. One that has been saved or loaded is not changed.
type Image struct {
	Version int     `json:"version"`
	Config  Config  `json:"config"`
	Layers  []Layer `json:"layers"`
	// Digest is that of the OCI manifest that an export has. Object is its name in the store.
	Digest string `json:"digest"`
	Object string `json:"-"`
}

const recordVersion = 1

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.ImageInvalid, format, args...)
}

// Clone returns a copy that can be changed.
func (i *Image) Clone() *Image {
	clone := &Image{}
	data, _ := json.Marshal(i)
	_ = json.Unmarshal(data, clone)
	return clone
}

// Size returns that of its layers, unpacked.
func (i *Image) Size() (size int64) {
	for _, l := range i.Layers {
		size += l.Size
	}
	return size
}

// Guest returns what a sandbox's agent is told.
func (i *Image) Guest() guestproto.Image {
	c := i.Config
	g := guestproto.Image{User: c.User, WorkDir: path.Join("/", c.WorkingDir), Env: map[string]string{}, Docker: i.NeedsDocker()}
	names := strings.SplitN(c.User, ":", 2)
	for n, name := range names {
		if id, ok := layer.ParseID(name); ok {
			names[n] = fmt.Sprint(id)
		}
	}
	g.User = strings.Join(names, ":")
	for _, pair := range c.Env {
		if name, value, ok := strings.Cut(pair, "="); ok && name != "" {
			g.Env[name] = value
		}
	}
	return g
}

// NeedsDocker reports whether it is built on the docker template.
func (i *Image) NeedsDocker() bool { return i.Config.Labels[dockerLabel] == "true" }

// Command returns ENTRYPOINT and CMD, as Docker joins them.
func (i *Image) Command() []string {
	return append(append([]string{}, i.Config.Entrypoint...), i.Config.Cmd...)
}

// Startup returns the start command and its checks. Check has refused those that can't be read.
func (i *Image) Startup() (s guestproto.Startup) {
	_ = json.Unmarshal([]byte(i.Config.Labels[startupLabel]), &s)
	return s
}

// SetStartup replaces them.
func (i *Image) SetStartup(s guestproto.Startup) {
	data, _ := json.Marshal(s)
	if i.SetLabel(startupLabel, string(data)); string(data) == "{}" {
		delete(i.Config.Labels, startupLabel)
	}
}

// SetLabel adds a label, or replaces it.
func (i *Image) SetLabel(name, value string) {
	if i.Config.Labels == nil {
		i.Config.Labels = map[string]string{}
	}
	i.Config.Labels[name] = value
}

// Check returns an error unless a sandbox can be made of it.
func (i *Image) Check() error {
	files := 0
	for _, l := range i.Layers {
		files += l.Files
	}
	guest, _ := json.Marshal(i.Guest())
	var s guestproto.Startup
	switch label := cmp.Or(i.Config.Labels[startupLabel], "{}"); {
	case len(i.Layers) > limits.ImageLayers:
		return invalid("the image has %d layers; the limit is %d", len(i.Layers), limits.ImageLayers)
	case i.Size() > limits.ImageBytes || files > limits.ImageFiles:
		return invalid("the image's layers have over %d GiB, or over %d files", limits.ImageBytes/limits.GiB, limits.ImageFiles)
	case len(guest) > limits.ImageEnv:
		return invalid("the image's ENV, USER and WORKDIR take %d bytes; the limit is %d", len(guest), limits.ImageEnv)
	case strings.ContainsRune(strings.Join(i.Config.Env, "")+i.Config.User+i.Config.WorkingDir, 0):
		return invalid("the image's ENV, USER or WORKDIR contains a NUL character")
	case len(i.configFile()) > limits.ImageConfig:
		return invalid("the image's configuration is over %d MiB", limits.ImageConfig/limits.MiB)
	case len(label) > limits.ArgvTotal || json.Unmarshal([]byte(label), &s) != nil ||
		s.ReadyPort < 0 || s.ReadyPort > 65535 || s.ReadySeconds < 0 || s.ReadySeconds > limits.MaxReadySeconds:
		return invalid("the image's label %s is too long, or not one that Hutch wrote", startupLabel)
	}
	return nil
}

// configFile is the part of OCI's that Hutch reads and writes.
type configFile struct {
	Architecture string `json:"architecture"`
	OS           string `json:"os"`
	Config       Config `json:"config"`
	RootFS       struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

func (i *Image) configFile() []byte {
	f := configFile{Architecture: runtime.GOARCH, OS: "linux", Config: i.Config}
	f.RootFS.Type, f.RootFS.DiffIDs = "layers", []string{}
	for _, l := range i.Layers {
		f.RootFS.DiffIDs = append(f.RootFS.DiffIDs, l.Digest)
	}
	data, _ := json.Marshal(f)
	return data
}

// parseConfig reads the configuration of an image that has the given number of layers.
func parseConfig(data []byte, layers int) (f configFile, err error) {
	switch err := json.Unmarshal(withoutBOM(data), &f); {
	case err != nil:
		return f, invalid("the image's configuration can't be read").Because("%v.", err)
	case cmp.Or(f.OS, "linux") != "linux" || cmp.Or(f.Architecture, runtime.GOARCH) != runtime.GOARCH:
		return f, invalid("the image is for %.20s/%.20s, and sandboxes here are linux/%s", f.OS, f.Architecture, runtime.GOARCH).
			Remedy("Build it with --platform linux/%s.", runtime.GOARCH)
	case layers > limits.ImageLayers:
		return f, invalid("the image has %d layers; the limit is %d", layers, limits.ImageLayers)
	case len(f.RootFS.DiffIDs) != layers:
		return f, invalid("the image has %d layers, and its configuration describes %d", layers, len(f.RootFS.DiffIDs))
	}
	return f, (&Image{Config: f.Config}).Check()
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Save checks an image, gives it its digest and stores it.
func (i *Image) Save(ctx context.Context, org *store.Org) error {
	if err := i.Check(); err != nil {
		return err
	}
	i.Version, i.Digest = recordVersion, digestOf(i.manifest())
	i.Object = org.Name("image " + i.Digest)
	var links []string
	for _, l := range i.Layers {
		links = append(links, l.Object(org))
	}
	data, _ := json.Marshal(i)
	return org.Put(ctx, i.Object, data, links...)
}

// Load returns the image that Save has stored under a name.
func Load(ctx context.Context, org *store.Org, object string) (*Image, error) {
	i := &Image{Object: object}
	return i, loadRecord(ctx, org, object, i, &i.Version)
}

func loadRecord(ctx context.Context, org *store.Org, object string, into any, version *int) error {
	data, err := org.Get(ctx, object)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil || *version != recordVersion {
		return fmt.Errorf("a stored image or layer has version %d, and this Hutch reads %d", *version, recordVersion)
	}
	return nil
}

// OfBuiltin returns a built-in template as an image.
func OfBuiltin(files Layer, guest guestproto.Image, startup guestproto.Startup) *Image {
	// Its commands start in its user's home, and an image's at the root unless it says otherwise.
	i := &Image{Layers: []Layer{files}, Config: Config{User: guest.User, WorkingDir: cmp.Or(guest.WorkDir, "/home/"+guest.User)}}
	for _, name := range slices.Sorted(maps.Keys(guest.Env)) {
		i.Config.Env = append(i.Config.Env, name+"="+guest.Env[name])
	}
	if i.SetStartup(startup); guest.Docker {
		i.SetLabel(dockerLabel, "true")
	}
	return i
}
