// Command images makes the container images of a replica and a node as OCI archives, and pushes them, with no daemon.
// scripts/images gathers what goes into them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const usage = `usage: images build -version VERSION -from DIR -debian ROOT.tar -node DIR -out DIR
       images push REGISTRY[/PREFIX] ARCHIVE [ARCHIVE...]`

func main() {
	err := errors.New(usage)
	if len(os.Args) > 1 && os.Args[1] == "build" {
		err = build(os.Args[2:])
	} else if len(os.Args) > 3 && os.Args[1] == "push" {
		err = push(os.Args[2], os.Args[3:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func build(args []string) (err error) {
	var p parts
	flags := flag.NewFlagSet("images build", flag.ExitOnError)
	flags.StringVar(&p.version, "version", "", "the images' tag")
	flags.StringVar(&p.from, "from", "", "a directory with hutch, hutch-guest and NOTICES.txt")
	flags.StringVar(&p.debian, "debian", "", "a Debian root, as a tar archive")
	flags.StringVar(&p.node, "node", "", "a directory with the node's programs/ and templates/")
	out := flags.String("out", "", "where the archives go")
	_ = flags.Parse(args)
	if p.version == "" || p.from == "" || p.debian == "" || p.node == "" || *out == "" || flags.NArg() > 0 {
		return errors.New(usage)
	}
	epoch, err := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64)
	if err != nil {
		return errors.New("set SOURCE_DATE_EPOCH to the images' time, in seconds since 1970")
	}
	p.time = time.Unix(epoch, 0).UTC()
	if p.work, err = os.MkdirTemp(*out, ".images-"); err != nil {
		return err
	}
	defer os.RemoveAll(p.work)
	for _, r := range []recipe{p.replicaRecipe(), p.nodeRecipe()} {
		image, err := p.assemble(r)
		if err == nil {
			path := filepath.Join(*out, fmt.Sprintf("%s_%s_%s.oci.tar", r.name, p.version, runtime.GOARCH))
			err = p.writeArchive(path, r.name, image)
		}
		if err != nil {
			return fmt.Errorf("make %s: %w", r.name, err)
		}
	}
	return nil
}

// push prints each image's reference, by its digest. It logs in as Docker's configuration says.
func push(registry string, archives []string) error {
	for _, path := range archives {
		if err := pushOne(registry, path); err != nil {
			return fmt.Errorf("push %s: %w", path, err)
		}
	}
	return nil
}

func pushOne(registry, path string) error {
	dir, err := os.MkdirTemp("", "hutch-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	image, title, err := readArchive(path, dir)
	if err != nil {
		return err
	}
	// Strictly, or a name without a host would mean Docker Hub.
	tag, err := name.NewTag(registry+"/"+title, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("%w: name the registry by its host, as in registry.example.com/hutch", err)
	}
	digest, err := image.Digest()
	if err == nil {
		err = remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithContext(context.Background()))
	}
	if err == nil {
		fmt.Println(tag.Context().Digest(digest.String()))
	}
	return err
}
