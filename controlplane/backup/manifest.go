// Package backup copies an installation's database and store to a directory, and from there into empty ones.
//
// The directory holds one backup. manifest.json names all its parts and is replaced last, so until then the one before is whole:
//
//	manifest.json
//	database-ID/TABLE.zst       each table, in COPY's text format
//	database-ID/objects.sha256  the objects, as sha256sum lists files
//	objects/LOCATION            shared with the backup before
package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/safefile"
)

const (
	version = 1

	manifestName, lockName, indexName = "manifest.json", "hutch-backup.lock", "objects.sha256"
	objectsDir, databasePrefix        = "objects", "database-"

	keysNote = "keys.json and the wrapping keys are not in this backup, and it can't be restored without them."
)

// Manifest describes a backup.
type Manifest struct {
	ID string `json:"id"`
	// Installation is the id of the starter org.
	Installation string    `json:"installation"`
	TakenAt      time.Time `json:"takenAt"`
	// Schema is the database's version.
	Schema int64 `json:"schema"`
	// Keys and Wrappers tell the keys that it needs from others, and give nothing away.
	Keys     []keyring.Use `json:"keys"`
	Wrappers []string      `json:"wrappers"`

	Tables    []Table          `json:"tables"`
	Sequences map[string]int64 `json:"sequences"`

	IndexSHA256 string `json:"indexSha256"`
	Objects     int64  `json:"objects"`
	ObjectBytes int64  `json:"objectBytes"`
	// Damaged are the locations that the store had lost, which were left out on request.
	Damaged []string `json:"damaged"`

	OnNodes OnNodes `json:"onNodes"`
}

// Table is one of the database's.
type Table struct {
	Name    string   `json:"name"`
	Columns []string `json:"columns"`
	Rows    int64    `json:"rows"`
	SHA256  string   `json:"sha256"`
}

// OnNodes is what existed only on nodes, and so is not in a backup.
type OnNodes struct {
	// Sandboxes were not paused, or their pauses were not stored yet.
	Sandboxes int64 `json:"sandboxes"`
	// Memories are those of paused sandboxes whose files are in it.
	Memories int64 `json:"memories"`
	// Snapshots were not stored yet.
	Snapshots int64 `json:"snapshots"`
	// Builtins are the builds of built-in templates that its snapshots and pauses need, as NAME@DIGEST.
	Builtins []string `json:"builtins"`
}

// envelope is manifest.json.
type envelope struct {
	Version int             `json:"version"`
	Note    string          `json:"note"`
	Backup  json.RawMessage `json:"backup"`
	// SHA256 is of Backup, without white space.
	SHA256 string `json:"sha256"`
}

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (m *Manifest) databaseDir() string { return databasePrefix + m.ID }

func (m *Manifest) index() string { return path.Join(m.databaseDir(), indexName) }

func (m *Manifest) fileOf(t Table) string { return path.Join(m.databaseDir(), t.Name+".zst") }

func (m *Manifest) write(dir string) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	text, _ := json.MarshalIndent(envelope{version, keysNote, body, sum(body)}, "", "  ")
	return safefile.Write(filepath.Join(dir, manifestName), append(text, '\n'))
}

// readManifest's error is fs.ErrNotExist if there is none.
func readManifest(dir string) (*Manifest, error) {
	name := filepath.Join(dir, manifestName)
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s holds no finished backup: %w", dir, err)
	} else if err != nil {
		return nil, err
	}
	var e envelope
	var body bytes.Buffer
	var m Manifest
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &e); err != nil || e.Version < 1 {
		return nil, fmt.Errorf("%s is damaged, or is not one that `hutch admin backup` wrote", name)
	} else if e.Version != version {
		return nil, fmt.Errorf("%s has version %d, and this Hutch reads %d: use a newer Hutch", name, e.Version, version)
	} else if json.Compact(&body, e.Backup) != nil || sum(body.Bytes()) != e.SHA256 || json.Unmarshal(e.Backup, &m) != nil || !ids.Valid(m.ID) {
		return nil, fmt.Errorf("%s is damaged: it does not have the checksum that it states", name)
	}
	return &m, nil
}
