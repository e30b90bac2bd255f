package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/layer"
)

const (
	indexType    = "application/vnd.oci.image.index.v1+json"
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	configType   = "application/vnd.oci.image.config.v1+json"
	layerType    = "application/vnd.oci.image.layer.v1.tar"
)

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int64             `json:"size"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Platform    *struct {
		OS           string `json:"os"`
		Architecture string `json:"architecture"`
	} `json:"platform,omitempty"`
}

func describe(mediaType string, data []byte) descriptor {
	return descriptor{MediaType: mediaType, Digest: digestOf(data), Size: int64(len(data))}
}

func blobPath(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }

// manifest is an OCI manifest or, with Manifests, an index.
type manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Config        descriptor   `json:"config,omitzero"`
	Layers        []descriptor `json:"layers,omitzero"`
	Manifests     []descriptor `json:"manifests,omitempty"`
}

// saved is an entry of the manifest.json that `docker save` writes. Its strings are paths.
type saved struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (i *Image) manifest() []byte {
	m := manifest{SchemaVersion: 2, MediaType: manifestType, Config: describe(configType, i.configFile()), Layers: []descriptor{}}
	for _, l := range i.Layers {
		m.Layers = append(m.Layers, descriptor{MediaType: layerType, Digest: l.Digest, Size: l.Size})
	}
	data, _ := json.Marshal(m)
	return data
}

// Export writes a tar archive that is both an OCI layout and what `docker load` reads.
func (i *Image) Export(ctx context.Context, org *store.Org, name, tag string, to io.Writer) error {
	// Once a byte is out, an error can no longer be told.
	for _, l := range i.Layers {
		if err := l.WriteArchive(ctx, org, io.Discard); err != nil {
			return err
		}
	}
	config, own := i.configFile(), i.manifest()
	entry, docker := describe(manifestType, own), saved{Config: blobPath(digestOf(config)), RepoTags: []string{name + ":" + tag}, Layers: []string{}}
	entry.Annotations = map[string]string{"org.opencontainers.image.ref.name": tag, "io.containerd.image.name": "docker.io/library/" + name + ":" + tag}
	for _, l := range i.Layers {
		docker.Layers = append(docker.Layers, blobPath(l.Digest))
	}
	index, _ := json.Marshal(manifest{SchemaVersion: 2, MediaType: indexType, Manifests: []descriptor{entry}})
	list, _ := json.Marshal([]saved{docker})

	archive := tar.NewWriter(to)
	begin := func(name string, size int64) error {
		return archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)})
	}
	for _, file := range []struct {
		name string
		data []byte
	}{
		{"oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)}, {"index.json", index}, {"manifest.json", list},
		{blobPath(entry.Digest), own}, {docker.Config, config},
	} {
		if err := begin(file.name, int64(len(file.data))); err != nil {
			return err
		} else if _, err := archive.Write(file.data); err != nil {
			return err
		}
	}
	for n, l := range i.Layers {
		if slices.Index(docker.Layers, docker.Layers[n]) < n {
			continue
		} else if err := begin(docker.Layers[n], l.Size); err != nil {
			return err
		} else if err := l.WriteArchive(ctx, org, archive); err != nil {
			return err
		}
	}
	return archive.Close()
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }

// Import stores the one image in an upload: an OCI layout, or what `docker save` writes. It does not save it.
func Import(ctx context.Context, org *store.Org, upload Layer) (*Image, error) {
	files, err := OpenFiles(ctx, org, upload)
	if err != nil {
		return nil, err
	}
	a := unpacked{Files: files}
	// A layout may have been packed together with its directory.
	if len(files.Root.Children) == 1 {
		for name := range files.Root.Children {
			a.prefix = name + "/"
		}
	}
	paths, err := a.choose()
	if err != nil {
		return nil, err
	}
	data, err := a.read(paths.Config)
	if err != nil {
		return nil, err
	}
	config, err := parseConfig(data, len(paths.Layers))
	if err != nil {
		return nil, err
	}
	i := &Image{Config: config.Config}
	for n, name := range paths.Layers {
		l := Layer{Digest: cmp.Or(config.RootFS.DiffIDs[n], "none")}
		if err := a.take(&l, name); err != nil {
			return nil, within(err, "layer %d of the image", n+1)
		}
		i.Layers = append(i.Layers, l)
		if err := i.Check(); err != nil {
			return nil, err
		}
	}
	return i, nil
}

// unpacked is an image's archive.
type unpacked struct {
	*Files
	prefix string
}

func (a unpacked) take(l *Layer, name string) error {
	if found, err := l.find(a.ctx, a.org); found || err != nil {
		return err
	}
	_, n, _ := a.Resolve(a.prefix + name)
	if n == nil || n.Kind != layer.File {
		return invalid("the archive has no %.200s", name)
	}
	content, err := a.Open(n)
	if err != nil {
		return err
	}
	return l.put(a.ctx, a.org, content)
}

// read checks a blob against the digest that its name gives.
func (a unpacked) read(name string) ([]byte, error) {
	data, err := a.ReadFile(a.prefix + name)
	if err == nil && data == nil {
		err = invalid("the archive has no %.200s", name).Remedy("Give it an OCI layout, or the output of `docker save`.")
	} else if err == nil && strings.HasPrefix(name, "blobs/sha256/") && blobPath(digestOf(data)) != name {
		err = invalid("the archive's %.200s does not have its digest", name)
	}
	return data, err
}

func (a unpacked) decode(name string, into any) error {
	data, err := a.read(name)
	if err != nil {
		return err
	} else if err := json.Unmarshal(withoutBOM(data), into); err != nil {
		return invalid("the archive's %.200s can't be read", name).Because("%v.", err)
	}
	return nil
}

func several(count int) error {
	return invalid("the archive has %d images for linux/%s", count, runtime.GOARCH).Remedy("Save exactly one.")
}

// choose prefers Docker's list, which names only what the archive really holds.
func (a unpacked) choose() (paths saved, err error) {
	if _, n, _ := a.Resolve(a.prefix + "manifest.json"); n != nil {
		var all []saved
		if err := a.decode("manifest.json", &all); err != nil {
			return paths, err
		} else if len(all) != 1 {
			return paths, several(len(all))
		}
		return all[0], nil
	}
	var m manifest
	// An index may lead to another, for platforms.
	for name, depth := "index.json", 0; m.Config.Digest == ""; depth++ {
		m = manifest{}
		if err := a.decode(name, &m); err != nil {
			return paths, err
		} else if m.Config.Digest != "" {
			break
		}
		var fit []string
		for _, d := range m.Manifests {
			if d.Platform == nil || d.Platform.OS == "linux" && d.Platform.Architecture == runtime.GOARCH {
				fit = append(fit, d.Digest)
			}
		}
		if fit = slices.Compact(slices.Sorted(slices.Values(fit))); len(fit) != 1 || depth > 3 {
			return paths, several(len(fit))
		}
		name = blobPath(fit[0])
	}
	paths.Config = blobPath(m.Config.Digest)
	for _, l := range m.Layers {
		paths.Layers = append(paths.Layers, blobPath(l.Digest))
	}
	return paths, nil
}
