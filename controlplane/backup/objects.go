package backup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/store"
)

const (
	// inFlight objects are on their way at once, and each has patience.
	inFlight = 8
	patience = 2 * time.Minute
	// wantedName lists the objects of the snapshot, with their sizes, until they are copied.
	wantedName = "wanted"
)

// copier brings the store's objects into a backup.
type copier struct {
	*directory
	backend     store.Backend
	skipDamaged bool

	mu sync.Mutex
	Taken
	// kept has the files of this backup's objects.
	kept map[string]bool
}

// fetch returns nil if nothing is there.
func fetch(ctx context.Context, backend store.Backend, location string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	body, err := backend.Get(ctx, location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the store: %w", err)
	}
	defer body.Close()
	return io.ReadAll(io.LimitReader(body, store.MaxSealed))
}

func (c *copier) wanted() string { return path.Join(c.databaseDir(), wantedName) }

func (c *copier) listWanted(ctx context.Context, tx pgx.Tx) error {
	id, err := db.New(tx).GetStoreID(ctx)
	if err != nil {
		return err
	} else if id != nil {
		location, _ := store.Marker(*id)
		if marker, err := fetch(ctx, c.backend, location); err != nil {
			return err
		} else if marker == nil {
			return errors.New("the store is not this installation's, as it lacks " + location + ": give the --store that the replicas have")
		}
	}
	_, err = c.write(c.wanted(), func(file io.Writer) error {
		buffer := bufio.NewWriter(file)
		_, err := tx.Conn().PgConn().CopyTo(ctx, buffer, `COPY store_objects (location, size) TO STDOUT`)
		return cmp.Or(err, buffer.Flush())
	})
	return err
}

// known returns the checksums of what earlier backups have copied. Each is checked before it is believed.
func (c *copier) known() (map[string]string, error) {
	all := map[string]string{}
	dirs, err := c.databaseDirs()
	for _, dir := range dirs {
		_ = c.lines(path.Join(dir, indexName), func(line string) error {
			if o, ok := parseObject(line); ok {
				all[o.location] = o.sha256
			}
			return nil
		})
	}
	return all, err
}

func (c *copier) copyAll(ctx context.Context) error {
	known, err := c.known()
	if err != nil {
		return err
	}
	// Written as it goes, for the next backup if this one is cut short.
	index, err := c.OpenFile(c.index(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	c.kept = map[string]bool{}
	group, work := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	err = c.lines(c.wanted(), func(line string) error {
		location, digits, _ := strings.Cut(line, "\t")
		size, _ := strconv.ParseInt(digits, 10, 64)
		if !fs.ValidPath(location) {
			return fmt.Errorf("the table store_objects has the location %q, which Hutch did not write", location)
		}
		group.Go(func() error { return c.copyOne(work, object{location, known[location]}, size, index) })
		return work.Err()
	})
	if err := cmp.Or(group.Wait(), err, index.Sync(), index.Close(), c.Remove(c.wanted())); err != nil {
		return err
	}
	c.IndexSHA256, err = c.hash(c.index())
	return err
}

func (c *copier) copyOne(ctx context.Context, o object, size int64, index io.Writer) error {
	there, err := c.hash(o.file())
	fresh := err != nil || there != o.sha256
	if fresh {
		data, err := fetch(ctx, c.backend, o.location)
		if err != nil {
			return err
		} else if int64(len(data)) != size {
			return c.damaged(o.location)
		}
		o.sha256, err = c.write(o.file(), func(file io.Writer) error {
			_, err := file.Write(data)
			return err
		})
		if err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kept[o.file()], c.Objects, c.ObjectBytes = true, c.Objects+1, c.ObjectBytes+size; fresh {
		c.Copied, c.CopiedBytes = c.Copied+1, c.CopiedBytes+size
	}
	_, err = io.WriteString(index, o.line())
	return err
}

func (c *copier) damaged(location string) error {
	if !c.skipDamaged {
		return fmt.Errorf("the object %s is missing from the store, or has the wrong size\n  To take a backup without such objects, add --skip-damaged", location)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Damaged = append(c.Damaged, location)
	return nil
}

// prune removes what only earlier backups needed.
func (c *copier) prune() error {
	dirs, err := c.databaseDirs()
	for _, dir := range dirs {
		if dir != c.databaseDir() {
			err = errors.Join(err, c.RemoveAll(dir))
		}
	}
	return errors.Join(err, fs.WalkDir(c.FS(), objectsDir, func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil || entry.IsDir() || c.kept[name] {
			return err
		}
		return c.Remove(name)
	}))
}

// eachObject calls do for those of a backup, several at once.
func (d *directory) eachObject(ctx context.Context, m *Manifest, do func(context.Context, object) error) error {
	group, work := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	err := d.lines(m.index(), func(line string) error {
		o, ok := parseObject(line)
		if !ok {
			return fmt.Errorf("%s has a line that names no object", m.index())
		}
		group.Go(func() error { return do(work, o) })
		return work.Err()
	})
	return cmp.Or(group.Wait(), err)
}
