package statefile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// ErrInUse reports a folder that another process, or another cache, has.
var ErrInUse = errors.New("the folder is in use by another cache or process")

// A Folder holds state files. It is locked from its first use until its last user
// has left. The system drops the lock if the process dies.
type Folder struct {
	path string

	mu    sync.Mutex
	users map[string]bool // By file name.
	lock  *flock.Flock
}

// NewFolder returns the Folder at path. It touches nothing yet.
func NewFolder(path string) *Folder { return &Folder{path: path, users: map[string]bool{}} }

// A File is one Scope's place in a Folder.
type File struct {
	folder *Folder
	name   string
	scope  Scope
}

// Open claims the file of a scope, which need not exist. The caller must Close it.
func (f *Folder) Open(scope Scope) (*File, error) {
	// The server is left out, so that a change of it is noticed and explained, and
	// the old file replaced.
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %t", []string{
		scope.Resource, scope.Type, scope.Namespace, scope.LabelSelector, scope.FieldSelector, scope.Transform,
	}, scope.Resumable))
	resource, _, _ := strings.Cut(scope.Resource, "/")
	name := fmt.Sprintf("%.100s-%x.state", url.QueryEscape(resource), digest[:8])

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.users[name] {
		return nil, errors.New("another watch of the same objects has the file")
	}
	if len(f.users) == 0 {
		if err := f.takeLock(); err != nil {
			return nil, err
		}
	}
	f.users[name] = true
	return &File{folder: f, name: name, scope: scope}, nil
}

func (f *Folder) takeLock() error {
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return err
	}
	f.lock = flock.New(filepath.Join(f.path, "lock"))
	locked, err := f.lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("%s: %w", f.path, ErrInUse)
	}
	return err
}

// Close gives the file up.
func (f *File) Close() {
	folder := f.folder
	folder.mu.Lock()
	defer folder.mu.Unlock()
	if delete(folder.users, f.name); len(folder.users) == 0 {
		_ = folder.lock.Unlock() // At worst it lasts until the process ends.
	}
}

func (f *File) path() string { return filepath.Join(f.folder.path, f.name) }

// Read calls read with the file's content, if that is of the right scope.
func (f *File) Read(read func(*Reader) error) error {
	file, err := os.Open(f.path())
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("nothing is saved for this resource, namespace, selectors and transform: %w", fs.ErrNotExist)
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	reader, err := NewReader(file, info.Size())
	if err != nil {
		return err
	}
	switch saved := reader.Header.Scope; {
	case saved.Server != f.scope.Server:
		return fmt.Errorf("it is from another cluster, at %q", saved.Server)
	case saved != f.scope:
		return errors.New("it holds other objects")
	}
	return read(reader)
}

// Write replaces the file in one step, and drops the log of adds. If it fails, the old one stays.
func (f *File) Write(version string, records iter.Seq[Record]) error {
	// The lock makes one name enough, so a crash leaves no more than one of these.
	partial := f.path() + ".partial"
	_ = os.Remove(partial) // If it is in the way, creating it says so.
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = Write(file, &Header{f.scope, version}, records); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(partial, f.path())
	}
	if err != nil {
		_ = os.Remove(partial) // The first error is the one that matters.
		return err
	}
	return ignoreAbsence(os.Remove(f.addsPath()))
}

// Remove deletes the file and its log, if they exist.
func (f *File) Remove() error {
	return errors.Join(ignoreAbsence(os.Remove(f.path())), ignoreAbsence(os.Remove(f.addsPath())))
}
