package decode_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/pack"
	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/table"
)

const (
	podCount  = 200
	windowCap = 64
)

func withCache(t *testing.T, budget *decode.Budget, test func(*testing.T, *decode.Cache, []*table.Entry)) {
	raws, blobs := packedPods(t, podCount)
	builder := new(table.Builder)
	var entries []*table.Entry
	for i, blob := range blobs {
		var header scan.Header
		if err := header.Read(raws[i]); err != nil {
			t.Fatal(err)
		}
		entries = append(entries, builder.Packed(&header, blob, nil))
	}
	synctest.Test(t, func(t *testing.T) {
		cache := decode.NewCache(newCodec(&corev1.Pod{}), budget)
		defer cache.Close()
		test(t, cache, entries)
	})
}

func passes(count int, period time.Duration, entries []*table.Entry, read func(*table.Entry) any) {
	for range count {
		time.Sleep(period)
		for _, e := range entries {
			read(e)
		}
	}
}

func TestObjectsInConstantUseStayDecodedUntilTheyAreNot(t *testing.T) {
	withCache(t, nil, func(t *testing.T, cache *decode.Cache, entries []*table.Entry) {
		passes(5, time.Second, entries, cache.Read)
		decodes, first := cache.Stats().Decodes, cache.Read(entries[0])
		passes(100, 2*time.Second, entries, cache.Read)
		if stats := cache.Stats(); stats.Decodes != decodes || stats.Objects != podCount || cache.Read(entries[0]) != first {
			t.Errorf("after %d decodes to warm up: %+v", decodes, stats)
		}
		time.Sleep(2 * time.Minute)
		if stats := cache.Stats(); stats.Objects != 0 || stats.Bytes != 0 {
			t.Errorf("2 minutes after the last read: %+v", stats)
		}
	})
}

func TestOccasionalPassesLeaveObjectsPacked(t *testing.T) {
	withCache(t, nil, func(t *testing.T, cache *decode.Cache, entries []*table.Entry) {
		reconcile := func(e *table.Entry) any {
			cache.Peek(e)
			for range 4 {
				cache.ReadCopy(e, nil)
			}
			return cache.Read(e)
		}
		check := func(when string) {
			if held := cache.Stats().Objects; held > windowCap {
				t.Errorf("%s, %d objects are decoded", when, held)
			}
		}
		passes(6, 30*time.Second, entries, reconcile)
		check("with a pass every 30 s")
		passes(10, time.Second, entries, cache.Peek)
		check("with busy handlers")
		passes(5, time.Second, entries, cache.Read)
		passes(4, 30*time.Second, entries, cache.Read)
		check("with a pass every 30 s after a busy spell")
	})
}

func TestTheBudgetCapsDecodedBytes(t *testing.T) {
	const limit = 300 << 10
	withCache(t, decode.NewBudget(limit), func(t *testing.T, cache *decode.Cache, entries []*table.Entry) {
		passes(6, time.Second, entries, cache.Read)
		if held := cache.Stats().Bytes; held > limit || held < limit/2 {
			t.Errorf("%d bytes are decoded under a cap of %d", held, limit)
		}
	})
}

// asJSON gives the same objects as a server sends custom resources.
func asJSON(t *testing.T, cache *decode.Cache, entries []*table.Entry) (converted []*table.Entry) {
	for _, e := range entries {
		var header scan.Header
		pod := new(corev1.Pod)
		cache.DecodeInto(e, pod)
		raw, err := json.Marshal(pod)
		if err != nil || header.Read(raw) != nil {
			t.Fatal("a pod does not encode", err)
		}
		converted = append(converted, new(table.Builder).Packed(&header, pack.Plain(raw), nil))
	}
	return converted
}

func TestACopyOfAHotObjectIsTheCallersOwn(t *testing.T) {
	withCache(t, nil, func(t *testing.T, cache *decode.Cache, entries []*table.Entry) {
		entries = asJSON(t, cache, entries)
		passes(3, time.Second, entries, cache.Read)
		decodes := cache.Stats().Decodes
		for _, e := range entries {
			scribble(reflect.ValueOf(cache.ReadCopy(e, nil)))
			scribble(reflect.ValueOf(cache.ReadCopy(e, new(corev1.Pod))))
		}
		if cache.Stats().Decodes != decodes {
			t.Fatal("the copies were not made from the hot objects")
		}
		for _, e := range entries {
			want := new(corev1.Pod)
			if cache.DecodeInto(e, want); !reflect.DeepEqual(cache.Read(e), want) {
				t.Fatalf("%s was changed through a copy", e.Key())
			}
		}
	})
}

func TestCopyingKeepsManyObjectsDecodedOnlyWhereDecodingIsSlow(t *testing.T) {
	withCache(t, nil, func(t *testing.T, cache *decode.Cache, entries []*table.Entry) {
		readCopy := func(e *table.Entry) any { return cache.ReadCopy(e, nil) }
		if passes(5, time.Second, entries, readCopy); cache.Stats().Bytes>>20 != 2 || cache.Stats().Objects == podCount {
			t.Errorf("copies from protobuf keep decoded %+v, want 2 MiB", cache.Stats())
		}
		if passes(5, time.Second, asJSON(t, cache, entries), readCopy); cache.Stats().Objects < podCount {
			t.Errorf("copies from JSON keep %d objects decoded", cache.Stats().Objects)
		}
	})
}

func TestAChangeToSharedManagedFieldsReachesNoLaterDecode(t *testing.T) {
	withCache(t, nil, func(t *testing.T, cache *decode.Cache, entries []*table.Entry) {
		for _, e := range entries {
			want := new(corev1.Pod)
			cache.DecodeInto(e, want)
			got := cache.Peek(e)
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("%s shows a change to an earlier object", e.Key())
			}
			scribble(reflect.ValueOf(got))
		}
	})
}

func TestSiblingsShareTheirManagedFields(t *testing.T) {
	withCache(t, nil, func(t *testing.T, cache *decode.Cache, entries []*table.Entry) {
		expectShared := func(encoding string, entries []*table.Entry) {
			firstBytes := map[*byte]bool{}
			for _, e := range entries {
				firstBytes[&cache.Peek(e).(*corev1.Pod).ManagedFields[0].FieldsV1.GetRawBytes()[0]] = true
			}
			if len(firstBytes) > podCount/2 {
				t.Errorf("%d pods from %s have %d copies of their controllers' fields", podCount, encoding, len(firstBytes))
			}
		}
		expectShared("protobuf", entries)
		entries = asJSON(t, cache, entries)
		passes(3, time.Second, entries, cache.Read)
		expectShared("JSON", entries)
	})
}

func TestARetiredEntryIsNeverTheHotOne(t *testing.T) {
	withCache(t, nil, func(t *testing.T, cache *decode.Cache, entries []*table.Entry) {
		passes(5, time.Second, entries, cache.Read)
		old, successor := entries[0], entries[0].Clone()
		cache.Retire(old, successor)
		for range 5 {
			passes(1, 0, entries[1:], func(e *table.Entry) any { return cache.Peek(e.Clone()) }) // Flushes the window.
			cache.Read(old)
		}
		if cache.Hot(old.Key()) != nil {
			t.Error("reads from an old snapshot made a replaced entry hot")
		}
		if cache.Read(successor); cache.Hot(old.Key()) != successor {
			t.Error("the successor of a hot entry did not get hot on its first read")
		}
	})
}
