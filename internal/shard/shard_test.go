package shard

import (
	"fmt"
	"regexp"
	"testing"

	"k8s.io/apimachinery/pkg/sharding"
	"pgregory.net/rapid"
)

// Replicas of different versions run side by side, so the hash may never change.
func TestTheHashIsFixed(t *testing.T) {
	var got []int
	for _, ranged := range []bool{false, true} {
		for _, namespace := range []string{"default", "kube-system", "team-01", "team-02"} {
			got = append(got, Layout{Count: 24, Ranged: ranged}.Of(namespace))
		}
	}
	if want := "[23 22 0 1 22 20 6 6]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSimilarNamesSpread(t *testing.T) {
	counts := make([]int, 3)
	for i := range 100 {
		counts[Layout{Count: len(counts)}.Of(fmt.Sprintf("team-%02d", i))]++
	}
	for _, count := range counts {
		if count > 45 {
			t.Errorf("100 names fell into shards as %v", counts)
		}
	}
}

func shares(layout Layout) *rapid.Generator[*Share] {
	return rapid.Map(rapid.SliceOf(rapid.IntRange(0, layout.Count-1)), func(shards []int) *Share { return NewShare(layout, shards...) })
}

var namespaces = rapid.StringMatching(`[a-z0-9-]{1,20}`)

func TestTheSelectorMatchesWhatTheShareHas(t *testing.T) {
	bounds := regexp.MustCompile(`'(0x[0-9a-f]+)',\s*'(0x[0-9a-f]+)'`)
	rapid.Check(t, func(t *rapid.T) {
		share := shares(Layout{Count: rapid.IntRange(1, 40).Draw(t, "count"), Ranged: true}).Draw(t, "share")
		for _, namespace := range rapid.SliceOfN(namespaces, 20, 20).Draw(t, "namespaces") {
			hash, matches := "0x"+sharding.HashField(namespace), false
			for _, m := range bounds.FindAllStringSubmatch(share.Selector(), -1) {
				matches = matches || !sharding.HexLess(hash, m[1]) && sharding.HexLess(hash, m[2])
			}
			if matches != share.Has(namespace) {
				t.Fatalf("%s matches %q: %v, but the share says otherwise", share.Selector(), namespace, matches)
			}
		}
	})
}

func TestSharesAreSets(t *testing.T) {
	layout := Layout{Count: 4}
	rapid.Check(t, func(t *rapid.T) {
		a, b := shares(layout).Draw(t, "a"), shares(layout).Draw(t, "b")
		both, includes, all := a.Intersect(b), true, true
		for i := range 100 {
			namespace := fmt.Sprint("n", i)
			if both.Has(namespace) != (a.Has(namespace) && b.Has(namespace)) {
				t.Fatalf("the intersection is wrong about %s", namespace)
			}
			includes = includes && (a.Has(namespace) || !b.Has(namespace))
			all = all && a.Has(namespace)
		}
		if a.Includes(b) != includes || a.Has("") != all || a.Selector() != "" {
			t.Fatalf("includes: %v, has all: %v, selector: %q", a.Includes(b), a.Has(""), a.Selector())
		}
		var everything *Share
		if !everything.Includes(a) || a.Includes(everything) || everything.Intersect(a) != a || a.Intersect(everything) != a {
			t.Fatal("a nil share is not everything")
		}
	})
}
