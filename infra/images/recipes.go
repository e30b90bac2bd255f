package main

import (
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// parts are what the images are made of. The same parts give the same bytes.
type parts struct {
	version, from, debian, node string
	time                        time.Time
	// work is for scratch files.
	work string
}

// recipe has an image's layers, those that change least first.
type recipe struct {
	name   string
	config v1.Config
	layers []func(*layer) error
}

const (
	program = "usr/local/bin/hutch"
	roots   = "etc/ssl/certs/ca-certificates.crt"
	// replicaUser is the chart's too.
	replicaUser = "65532:65532"
)

// replicaRecipe has no shell and no library: `hutch serve` is static, and runs no other program.
func (p parts) replicaRecipe() recipe {
	return recipe{
		name: "hutch-replica",
		config: v1.Config{
			User: replicaUser, Entrypoint: []string{"/" + program}, Cmd: []string{"serve"}, WorkingDir: "/",
			Env: []string{"PATH=/usr/local/bin", "HOME=/nonexistent"},
		},
		layers: []func(*layer) error{
			func(l *layer) error {
				l.text("etc/passwd", "hutch:x:"+replicaUser+"::/nonexistent:/sbin/nologin\n")
				l.text("etc/group", "hutch:x:65532:\n")
				l.dir("tmp", 0o1777)
				return l.pick(p.debian, roots, "usr/share/doc/ca-certificates/copyright")
			},
			func(l *layer) error { return p.hutch(l, "hutch") },
		},
	}
}

func (p parts) nodeRecipe() recipe {
	return recipe{
		name: "hutch-node",
		config: v1.Config{
			Entrypoint: []string{"/" + program}, Cmd: []string{"node"}, WorkingDir: "/",
			// The chart mounts the host's Firecracker at the first.
			Env: []string{"PATH=/opt/hutch/bin:/usr/local/bin:/usr/sbin:/usr/bin"},
		},
		layers: []func(*layer) error{
			func(l *layer) error { return l.root(p.debian) },
			func(l *layer) error { return l.tree(filepath.Join(p.node, "templates"), "usr/share/hutch/templates") },
			func(l *layer) error { return l.tree(filepath.Join(p.node, "programs"), "usr/local/bin") },
			func(l *layer) error { return p.hutch(l, "hutch", "hutch-guest") },
		},
	}
}

func (p parts) hutch(l *layer, programs ...string) error {
	for _, name := range programs {
		if err := l.file(filepath.Join(p.from, name), "usr/local/bin/"+name); err != nil {
			return err
		}
	}
	return l.file(filepath.Join(p.from, "NOTICES.txt"), "usr/share/doc/hutch/copyright")
}

func (p parts) assemble(r recipe) (v1.Image, error) {
	r.config.Labels = map[string]string{titleAnnotation: r.name, "org.opencontainers.image.version": p.version}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Created: v1.Time{Time: p.time}, Config: r.config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	for i, fill := range r.layers {
		made, err := newLayer(filepath.Join(p.work, fmt.Sprint(r.name, i)), p.time, fill)
		if err != nil {
			return nil, err
		}
		if image, err = mutate.Append(image, mutate.Addendum{Layer: made, History: v1.History{Created: v1.Time{Time: p.time}}}); err != nil {
			return nil, err
		}
	}
	return image, nil
}
