package decode

import (
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubestow/kubestow/internal/table"
)

const (
	// The window holds the latest decodes: as many as fit both bounds, and at least one.
	windowObjects = 64
	windowBytes   = 512 << 10

	// Each sweepPeriod, a hot object that was read fewer than hotReads times goes
	// back to packed, and so does one in the window that was not read at all.
	sweepPeriod = 30 * time.Second
	hotReads    = 5

	// A deep copy beats a quick decode only while its source is in the processor's
	// caches, so such reads keep no more than copiedBytes decoded.
	copiedBytes = 2 << 20
)

// A Cache decodes the entries of one table, and keeps two sets of them decoded.
// A small window serves the handlers of one event, and the reads of one
// reconcile. The hot set holds objects that keep being read after they have left
// the window.
//
// What it has handed out it never touches again.
type Cache struct {
	codec   *Codec
	budget  *Budget
	started time.Time

	decodes, hits atomic.Uint64
	fieldSets     fieldSets

	mu         sync.RWMutex
	hot        map[string]hotEntry
	window     []*table.Entry // Oldest first.
	windowSize int
	hotSize    int64
	sweeper    *time.Timer // Set while anything is held.
	closed     bool
}

// A hotEntry repeats what its entry leads to, which saves a read two cache misses.
type hotEntry struct {
	*table.Entry
	value any
	reads *atomic.Uint32
}

// NewCache returns an empty Cache.
func NewCache(codec *Codec, budget *Budget) *Cache {
	return &Cache{codec: codec, budget: budget, started: time.Now()}
}

// Hot returns the table's present entry for a key if that is hot, and otherwise
// nil. It is a shortcut past the tree.
func (c *Cache) Hot(key string) *table.Entry {
	c.mu.RLock()
	e := c.hot[key].Entry
	c.mu.RUnlock()
	return e
}

// ReadHot is Hot and then Read, for the key "namespace/name".
func (c *Cache) ReadHot(namespace, name string) (value any, ok bool) {
	key := make([]byte, 0, 128)
	if namespace != "" {
		key = append(append(key, namespace...), '/')
	}
	key = append(key, name...)
	c.mu.RLock()
	hot, ok := c.hot[string(key)]
	c.mu.RUnlock()
	if ok {
		c.hits.Add(1)
		countRead(hot.reads)
	}
	return hot.value, ok
}

// Read returns the shared object of an entry, for a caller who asked for it.
func (c *Cache) Read(e *table.Entry) any {
	if held := touch(e); held != nil {
		c.hits.Add(1)
		return held.Value
	}
	return c.decodeShared(e, warm(e, time.Since(c.started)) == hotStreak)
}

// A Pass reads many entries from one goroutine. End it when done.
type Pass struct {
	cache *Cache
	hits  uint64
}

// Pass starts a Pass.
func (c *Cache) Pass() Pass { return Pass{cache: c} }

// Read is Cache.Read, without contending for a counter on each hit.
func (p *Pass) Read(e *table.Entry) any {
	if held := touch(e); held != nil {
		p.hits++
		return held.Value
	}
	return p.cache.Read(e)
}

// End records the Pass's hits.
func (p *Pass) End() { p.cache.hits.Add(p.hits) }

func touch(e *table.Entry) *table.Decoded {
	held := e.Decoded.Load()
	if held != nil {
		countRead(&held.Reads)
	}
	return held
}

func countRead(reads *atomic.Uint32) {
	if reads.Load() < hotReads {
		reads.Add(1)
	}
}

// Peek returns the shared object of an entry, for a handler or an index. It never
// makes the entry hot, nor keeps it so.
func (c *Cache) Peek(e *table.Entry) any {
	if held := e.Decoded.Load(); held != nil {
		c.hits.Add(1)
		return held.Value
	}
	return c.decodeShared(e, false)
}

// ReadCopy returns a copy of an entry's object, which must be of the Codec's type.
// The copy is made in target, an empty object, unless that is nil.
func (c *Cache) ReadCopy(e *table.Entry, target runtime.Object) runtime.Object {
	shared := c.worthCopying(e)
	if shared == nil {
		if target == nil {
			target = c.codec.New()
		}
		c.DecodeInto(e, target)
		return target
	}
	if target == nil {
		return shared.(runtime.Object).DeepCopyObject()
	}
	c.codec.copyInto(target, shared.(runtime.Object))
	return target
}

// worthCopying returns the shared object to copy from, or nil where a decode is better.
func (c *Cache) worthCopying(e *table.Entry) any {
	if held := touch(e); held != nil {
		c.hits.Add(1)
		return held.Value
	}
	if c.codec.IsQuick() && c.Stats().Bytes >= copiedBytes {
		return nil
	}
	if streak := warm(e, time.Since(c.started)); streak > 1 {
		return c.decodeShared(e, streak == hotStreak)
	}
	return nil
}

// DecodeInto fills target, an empty object, from a packed entry. It counts as no read.
func (c *Cache) DecodeInto(e *table.Entry, target runtime.Object) {
	c.decodes.Add(1)
	c.codec.Decode(target, e.Blob())
}

func (c *Cache) decodeShared(e *table.Entry, hot bool) any {
	object := c.codec.New()
	c.decodes.Add(1)
	size := c.codec.decodeBlob(object, e.Blob(), &c.fieldSets)
	if size == 0 {
		size = SizeOf(object)
	}
	if hot && !c.codec.IsQuick() {
		size -= c.shareFieldSets(object)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if held := e.Decoded.Load(); held != nil {
		return held.Value // Another goroutine was quicker.
	}
	decoded := &table.Decoded{Value: object, Size: size}
	if !c.closed && (!hot || IsRetired(e) || !c.keepHot(e, decoded, object)) {
		c.keepInWindow(e, decoded)
	}
	return object
}

// shareFieldSets does for another decoder's object what ours does as it goes, and
// returns the bytes saved.
func (c *Cache) shareFieldSets(object runtime.Object) (saved int) {
	accessor, ok := object.(metav1.Object)
	if !ok || c.codec.isUnstructured() {
		return 0
	}
	for _, entry := range accessor.GetManagedFields() {
		if raw := entry.FieldsV1.GetRawBytes(); len(raw) > 0 {
			saved += len(raw) - c.fieldSets.fill(entry.FieldsV1, raw)
		}
	}
	return saved
}

func (c *Cache) keepHot(e *table.Entry, decoded *table.Decoded, object runtime.Object) bool {
	if c.hot[e.Key()].Entry != nil || !c.budget.take(decoded.Size) {
		return false
	}
	decoded.Reads.Store(hotReads) // Its first period may be nearly over.
	if c.hot == nil {
		c.hot = map[string]hotEntry{}
	}
	c.hot[e.Key()] = hotEntry{e, object, &decoded.Reads}
	c.hotSize += int64(decoded.Size)
	c.fieldSets.allow(int(c.hotSize / 4)) // Hot objects hold most of those bytes anyway.
	c.hold(e, decoded)
	return true
}

func (c *Cache) keepInWindow(e *table.Entry, decoded *table.Decoded) {
	for len(c.window) >= windowObjects || len(c.window) > 0 && c.windowSize+decoded.Size > windowBytes {
		c.evictOldest()
	}
	for !c.budget.take(decoded.Size) {
		if len(c.window) == 0 {
			return
		}
		c.evictOldest()
	}
	c.window = append(c.window, e)
	c.windowSize += decoded.Size
	c.hold(e, decoded)
}

func (c *Cache) evictOldest() {
	c.windowSize -= c.drop(c.window[0])
	c.window[0] = nil
	c.window = c.window[1:]
}

func (c *Cache) hold(e *table.Entry, decoded *table.Decoded) {
	e.Decoded.Store(decoded)
	if c.sweeper == nil {
		c.sweeper = time.AfterFunc(sweepPeriod, c.sweep)
	}
}

func (c *Cache) drop(e *table.Entry) (size int) {
	size = e.Decoded.Swap(nil).Size
	c.budget.give(size)
	return size
}

// Retire is told of each entry that the table drops, before that is published. A
// hot one moves to the window, for the handlers, and its successor starts warm.
func (c *Cache) Retire(old, successor *table.Entry) {
	old.Heat.Or(retiredBit)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hot[old.Key()].Entry != old {
		return
	}
	delete(c.hot, old.Key())
	decoded := old.Decoded.Load()
	c.hotSize -= int64(c.drop(old))
	c.keepInWindow(old, decoded)
	if successor != nil && successor.IsPacked() {
		for range hotStreak - 1 {
			warm(successor, time.Since(c.started))
		}
	}
}

func (c *Cache) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keepOnly(func(e *table.Entry, minReads uint32) bool { return e.Decoded.Load().Reads.Swap(0) >= minReads })
	if c.sweeper != nil && len(c.hot)+len(c.window) > 0 {
		c.sweeper.Reset(sweepPeriod)
	} else {
		c.sweeper = nil
	}
}

func (c *Cache) keepOnly(keep func(e *table.Entry, minReads uint32) bool) {
	hot, window := c.hot, c.window
	c.hot, c.window = nil, nil // Maps never shrink.
	c.fieldSets.forget()
	for key, e := range hot {
		if !keep(e.Entry, hotReads) {
			c.hotSize -= int64(c.drop(e.Entry))
			continue
		}
		if c.hot == nil {
			c.hot = map[string]hotEntry{}
		}
		c.hot[key] = e
	}
	for _, e := range window {
		if keep(e, 1) {
			c.window = append(c.window, e)
		} else {
			c.windowSize -= c.drop(e)
		}
	}
}

// Close drops every decoded object. Later reads decode each time.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keepOnly(func(*table.Entry, uint32) bool { return false })
	if c.sweeper != nil {
		c.sweeper.Stop()
	}
	c.closed, c.sweeper = true, nil
}

// Stats are a Cache's figures.
type Stats struct {
	Objects       int
	Bytes         int64
	Decodes, Hits uint64
}

// Stats returns the Cache's figures.
func (c *Cache) Stats() Stats {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return Stats{len(c.hot) + len(c.window), c.hotSize + int64(c.windowSize), c.decodes.Load(), c.hits.Load()}
}
