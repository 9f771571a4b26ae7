package derive_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/derive"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

func secret(key, value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: meta(key), Data: map[string][]byte{"key": []byte(value)}}
}

func valueOf(_ *derive.Deps, s *corev1.Secret) (*string, error) {
	return new(string(s.Data["key"])), nil
}

func (w *world) secrets() *kubestow.Mirror[corev1.Secret] {
	return watch[corev1.Secret](w, w.cache(kubestow.WithOnDemand(corev1.Resource("secrets"))))
}

func TestAHungFetchHoldsUpOnlyWhatReadsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(secret("a/x", "1"), secret("b/x", "1"))
		values := derive.Map(w.graph, "values", w.secrets(), valueOf)
		nodes := derive.Map(w.graph, "nodes", watch[corev1.Pod](w, w.cache()), nodeOf)
		w.start()
		w.expect(values, text{"a/x": "1", "b/x": "1"})
		changes := follow(w, values)
		heal := w.server.Inject(stowtest.Match{Verb: "get", Namespace: "a"}, stowtest.Delay(time.Hour))
		w.put(secret("a/x", "2"), secret("b/x", "2"), pod("a/x", "1", "n1"))
		w.wait(2 * time.Second)
		w.expect(nodes, text{"a/x": "n1"})
		w.equal("changes", changes(), "Updated b/x")
		w.expectError(errorOf(snapshot(w, values).Get("a", "x")), health.NotComputed, "not answered")

		w.wait(30 * time.Second)
		w.put(pod("a/x", "1", "n2"))
		w.expect(nodes, text{"a/x": "n2"})
		heal()
		w.expect(values, text{"a/x": "2", "b/x": "2"})
		w.equal("requests", len(w.server.Requests(stowtest.Match{Verb: "get", Resource: "secrets"})), 4)
	})
}

func TestTheFirstFetchesOverlapAndSyncWaitsForThem(t *testing.T) {
	for _, latency := range []time.Duration{50 * time.Millisecond, 3 * time.Second} {
		inWorld(t, func(w *world) {
			const secrets = 80
			want := text{}
			for i := range secrets {
				want[fmt.Sprint("a/s", i)] = fmt.Sprint(i)
				w.put(secret(fmt.Sprint("a/s", i), fmt.Sprint(i)))
			}
			w.server.Inject(stowtest.Match{Verb: "get", Resource: "secrets"}, stowtest.Delay(latency))
			values := derive.Map(w.graph, "values", w.secrets(), valueOf)
			began := time.Now()
			w.start()
			w.expect(values, want)
			if took := time.Since(began); took > secrets*latency/4 {
				w.Fatalf("%d fetches of %v each took %v", secrets, latency, took)
			}
			w.equal("requests", len(w.server.Requests(stowtest.Match{Verb: "get", Resource: "secrets"})), secrets)
		})
	}
}

func TestAFetchThatIsAheadOfItsWatchDoesNotMix(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(secret("a/x", "1"))
		secrets := w.secrets()
		values := derive.Map(w.graph, "values", secrets, valueOf)
		other, set := derive.Static[int](w.graph, "other", nil)
		both := derive.Single(w.graph, "both", func(d *derive.Deps) (*string, error) {
			derive.Fetch(d, other)
			return new(*derive.FetchOne(d, values, "a", "x") + string(derive.Fetch(d, secrets)[0].Data["key"])), nil
		})
		w.start()
		w.wait(6 * time.Minute) // The fetched object is dropped.
		heal := w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.HoldEvents())
		w.put(secret("a/x", "2"))
		set(map[derive.Key]*int{{}: new(1)})
		last, err := contentsOf(snapshot(w, both).LastGood())
		w.check(err)
		w.equal("the output", last, text{"": "11"})
		heal()
		w.expect(both, text{"": "22"})
	})
}
