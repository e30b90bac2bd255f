package firecracker

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/checksum"
)

const (
	manifestFile   = "manifest.json"
	snapshotFormat = 1
)

// fit is all that a snapshot depends on, besides its template and its size.
type fit struct {
	Format  int    `json:"format"`
	Runtime string `json:"runtime"`
	// CPU has the host's model and a digest of its features, and Host its kernel, whose KVM's state is saved too.
	CPU  string `json:"cpu"`
	Host string `json:"host"`
	// Machine is a digest of the guest's kernel, its agent and its devices.
	Machine string `json:"machine"`
}

type manifest struct {
	fit
	Files map[string]savedFile `json:"files"`
}

type savedFile struct {
	Size int64        `json:"size"`
	Sum  checksum.Sum `json:"crc32c"`
}

var savedFiles = []string{stateFile, memoryFile, diskFile}

func hostFit(version, machine string) (fit, error) {
	cpu, err := cell.CPUModel()
	if err != nil {
		return fit{}, err
	}
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	return fit{snapshotFormat, "firecracker " + version, cpu, strings.TrimSpace(string(release)), machine}, err
}

func measure(path string) (saved savedFile, err error) {
	f, err := os.Open(path)
	if err != nil {
		return saved, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		saved.Size = info.Size()
		saved.Sum, err = checksum.Of(f, saved.Size)
	}
	return saved, err
}

// record writes the manifest of the snapshot in dir.
func (f fit) record(dir string) (err error) {
	m := manifest{f, map[string]savedFile{}}
	for _, name := range savedFiles {
		if m.Files[name], err = measure(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	data, _ := json.MarshalIndent(m, "", "  ")
	return os.WriteFile(filepath.Join(dir, manifestFile), data, 0o400)
}

// read returns the manifest in dir, if that is of a snapshot that fits.
func (f fit) read(dir string) (m manifest, err error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	if err == nil && m.fit != f {
		err = fmt.Errorf("the snapshot is for %+v", m.fit)
	}
	return m, err
}

// check returns an error unless the snapshot in dir fits, and is as it was written.
func (f fit) check(dir string, checked *checksum.Stamps) error {
	m, err := f.read(dir)
	if err != nil {
		return err
	}
	for _, name := range savedFiles {
		path := filepath.Join(dir, name)
		err := checked.Check(path, func() error {
			got, err := measure(path)
			if err == nil && got != m.Files[name] {
				err = fmt.Errorf("the snapshot's %s is damaged", name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
