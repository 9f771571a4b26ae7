package informers

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/callsite"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/wire"
)

// ownSource describes a program's own ListerWatcher.
func ownSource(source cache.ListerWatcher) engine.SourceConfig {
	config := valuesFrom(source)
	whole := &wholeLister{ListerWatcherWithContext: cache.ToListerWatcherWithContext(source), unpaged: config.Untimed}
	whole.keepsTokens.Store(isLibrarys(source))
	config.Values = func(string) wire.ListerWatcher { return whole }
	// A real source may decline streaming lists too. Only client-go's types do so for a fake.
	if t := reflect.TypeOf(source); t == nil || t.Kind() != reflect.Pointer || !strings.HasPrefix(t.Elem().PkgPath(), "k8s.io/client-go/") {
		config.Unpacked = ""
	}
	return config
}

// isLibrarys reports whether client-go or controller-runtime wrote the list function.
func isLibrarys(source cache.ListerWatcher) bool {
	listWatch, ok := source.(*cache.ListWatch)
	if !ok || listWatch == nil || listWatch.ListWithContextFunc == nil {
		return false
	}
	_, inProgram := callsite.OfFunc(reflect.ValueOf(listWatch.ListWithContextFunc).Pointer())
	return !inProgram
}

// A wholeLister keeps a first page from passing for the whole list. A source that
// filters or merges lists often drops the continue token. That goes unnoticed with
// client-go, whose lists a server seldom pages.
type wholeLister struct {
	cache.ListerWatcherWithContext
	// unpaged is for a source that declines streaming lists. It is seldom a plain server's,
	// and client-go calls it once, so a trial of pages could double the time to sync.
	unpaged     bool
	keepsTokens atomic.Bool
}

func (l *wholeLister) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// A list of one object only asks for the server's version.
	if options.Limit <= 1 || l.keepsTokens.Load() {
		return l.ListerWatcherWithContext.ListWithContext(ctx, options)
	}
	if !l.unpaged {
		list, err := l.ListerWatcherWithContext.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		if listMeta, err := meta.ListAccessor(list); err == nil && listMeta.GetContinue() != "" {
			l.keepsTokens.Store(true)
		}
		if l.keepsTokens.Load() || ignoresLimit(list, int(options.Limit)) {
			return list, nil
		}
	}
	options.Limit = 0
	return l.ListerWatcherWithContext.ListWithContext(ctx, options)
}

// ignoresLimit reports whether a list is longer than the limit, other than by joining a
// page of each namespace.
func ignoresLimit(list runtime.Object, limit int) bool {
	counts := map[string]int{}
	err := meta.EachListItem(list, func(item runtime.Object) error {
		accessor, err := meta.Accessor(item)
		if err == nil {
			counts[accessor.GetNamespace()]++
		}
		return err
	})
	return err == nil && meta.LenList(list) > limit && !slices.Contains(slices.Collect(maps.Values(counts)), limit)
}
