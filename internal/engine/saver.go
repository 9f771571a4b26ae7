package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"reflect"
	"runtime"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/mirror"
	"github.com/kubestow/kubestow/internal/statefile"
	"github.com/kubestow/kubestow/internal/table"
)

// A warm start is checked by a full list after 1 to 5 minutes.
const minVerifyDelay, verifySpread = time.Minute, 4 * time.Minute

var (
	errSecrets  = errors.New("the resource is secrets, which are saved only when asked for")
	errUnpacked = errors.New("objects that are held unpacked cannot be saved")
)

// Saving says where and when tables are saved.
type Saving struct {
	Folder  *statefile.Folder // Nil for nowhere.
	Period  time.Duration
	Secrets bool
}

// A saver keeps one source's file. Nothing that goes wrong there stops the source.
type saver struct {
	Saving
	source  *source
	scope   statefile.Scope
	refusal error // Why this source is never saved.
	verify  *time.Timer

	writing sync.Mutex // Held by whoever uses the file, once it is loaded.
	file    *statefile.File
	closed  bool
	written progress
	behind  map[string]*table.Entry // What the Journal's reader lacked at that write.
	logged  int                     // The bytes in the log of adds.

	mu    sync.Mutex
	state health.Saved
}

// progress tells whether there is anything new to save.
type progress struct {
	version          string
	events, finished uint64
}

func (r *runner) newSaver(s *source) *saver {
	saving := r.engine.config.Saving
	if saving.Folder == nil {
		return nil
	}
	v, resource := &saver{Saving: saving, source: s}, r.identity.Resource
	if r.origin.Client == nil {
		v.refusal = errUnpacked
		return v
	}
	if resource.GroupResource() == (schema.GroupResource{Resource: "secrets"}) && !saving.Secrets {
		v.refusal = errSecrets
	}
	goType := r.codec.Type().Elem()
	v.scope = statefile.Scope{
		Server: r.origin.Client.Server(), Resource: resource.GroupResource().String() + "/" + resource.Version,
		Type: goType.PkgPath() + "." + goType.Name(), Namespace: s.part.Namespace, Transform: s.part.TransformName,
		Resumable: r.journal != nil,
	}
	if s.part.Transform != nil && v.scope.Transform == "" {
		v.scope.Transform = runtime.FuncForPC(reflect.ValueOf(s.part.Transform).Pointer()).Name()
	}
	v.scope.LabelSelector, v.scope.FieldSelector = v.selectors()
	return v
}

func (v *saver) selectors() (label, field string) {
	var options metav1.ListOptions
	v.source.selectObjects(&options)
	return options.LabelSelector, options.FieldSelector
}

// run runs the source's mirror from its file, and saves it until ctx ends.
func (v *saver) run(ctx context.Context) {
	saved := v.load()
	var saving sync.WaitGroup
	saving.Go(func() { v.savePeriodically(ctx) })
	v.source.mirror.Run(ctx, saved)
	saving.Wait()
	if v.verify != nil {
		v.verify.Stop()
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	if errors.Is(context.Cause(ctx), errRemoved) && v.file != nil {
		v.record(v.file.Remove())
	} else {
		v.saveLocked()
	}
	if v.closed, v.behind = true, nil; v.file != nil {
		v.file.Close()
	}
}

func (v *saver) open() (err error) {
	if v.file == nil {
		v.file, err = v.Folder.Open(v.scope)
	}
	return err
}

func (v *saver) load() mirror.Saved {
	if v.refusal != nil {
		v.mu.Lock()
		v.state.LoadErr, v.state.SaveErr = v.refusal, v.refusal
		v.mu.Unlock()
		v.source.mirror.Log.Info("This watch is not saved", "reason", v.refusal.Error())
		return nil
	}
	var saved *savedList
	err := v.open()
	if v.record(err); err == nil {
		err = v.file.Read(func(reader *statefile.Reader) (err error) {
			saved, err = v.source.load(reader)
			return err
		})
	}
	if err != nil {
		v.started(err)
		return nil
	}
	return saved
}

// started records how the source has started: warm, or why not.
func (v *saver) started(notWarm error) {
	v.mu.Lock()
	v.state.Warm, v.state.LoadErr = notWarm == nil, notWarm
	v.mu.Unlock()
	m := v.source.mirror
	switch {
	case notWarm == nil:
		// A restore that has since passed the saved version may not show in a sample.
		v.verify = time.AfterFunc(minVerifyDelay+rand.N(verifySpread), func() { m.Relist(health.RelistVerify) })
	case errors.Is(notWarm, fs.ErrNotExist):
		m.Log.V(1).Info("Starting with a full list", "reason", notWarm.Error())
	default:
		m.Log.Info("Starting with a full list, and not from the saved state", "reason", notWarm.Error())
	}
}

func (v *saver) savePeriodically(ctx context.Context) {
	ticker := time.NewTicker(v.Period)
	defer ticker.Stop()
	synced := v.source.table.Synced()
	for {
		select {
		case <-ctx.Done():
			return
		case <-synced:
			synced = nil
		case <-ticker.C:
		}
		v.save()
	}
}

func (v *saver) save() {
	v.writing.Lock()
	defer v.writing.Unlock()
	v.saveLocked()
}

func (v *saver) saveLocked() {
	if v.refusal != nil {
		return
	}
	s := v.source
	synced, _ := s.mirror.Standing()
	var behind map[string]*table.Entry
	s.table.mu.Lock()
	rows, now := s.table.Current().Rows, progress{version: s.version, events: s.table.stats.events.Load()}
	if s.table.journal != nil {
		behind, now.finished = s.table.journal.LastSeen()
	}
	s.table.mu.Unlock()
	// The first list is in the Journal a moment before the mirror says so.
	if !synced && now.version == "" || now == v.written {
		return
	}
	err := v.write(now.version, rows, behind)
	if v.record(err); err == nil {
		v.written, v.behind, v.logged = now, behind, 0
		v.mu.Lock()
		v.state.At = time.Now()
		v.mu.Unlock()
	}
}

func (v *saver) write(version string, rows *table.Snapshot, behind map[string]*table.Entry) error {
	if label, field := v.selectors(); label != v.scope.LabelSelector || field != v.scope.FieldSelector {
		return errors.New("the selectors have changed since the start")
	}
	if err := v.open(); err != nil {
		return err
	}
	var records []statefile.Record
	for key, seen := range behind {
		switch {
		case seen == nil:
			records = append(records, statefile.Record{Kind: statefile.Unseen, Key: key})
		case !seen.IsPacked():
			return errUnpacked
		case v.source.owns(seen.Namespace()):
			records = append(records, statefile.Record{Kind: statefile.Seen, Blob: seen.Blob()})
		}
	}
	if rows.PlainCount() > 0 {
		return errUnpacked
	}
	if rows.UnreadableCount() > 0 {
		version = "" // Only a list finds those again.
	}
	return v.file.Write(version, func(yield func(statefile.Record) bool) {
		for e := range v.source.entries(rows) {
			if !yield(statefile.Record{Kind: statefile.Held, Blob: e.Blob()}) {
				return
			}
		}
		for _, record := range records {
			if !yield(record) {
				return
			}
		}
	})
}

// record keeps the outcome of using the file, and logs a failure once.
func (v *saver) record(err error) {
	v.mu.Lock()
	isNew := err != nil && fmt.Sprint(v.state.SaveErr) != err.Error()
	v.state.SaveErr = err
	v.mu.Unlock()
	if isNew {
		v.source.mirror.Log.Error(err, "Cannot use the state folder, going on without it")
	}
}

func (v *saver) status() *health.Saved {
	if v == nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return new(v.state)
}
