package checkpoint

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/internal/collection"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/table"
)

func newCodec() *decode.Codec { return decode.NewCodec(&corev1.Pod{}, schema.GroupVersionKind{}) }

// entry takes "name uid version".
func entry(text string) *table.Entry {
	words := strings.Fields(text)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: words[0], UID: types.UID(words[1]), ResourceVersion: words[2]}}
	return collection.RowOf(new(table.Builder), pod.Name, pod).Entry
}

func describe(e *table.Entry) string {
	if e == nil {
		return "none"
	}
	pod := e.Value().(*corev1.Pod)
	return fmt.Sprint(pod.Name, " ", pod.UID, " ", pod.ResourceVersion)
}

func TestAnAddIsUnsafeUntilABacklogThatHasItIsOnDisk(t *testing.T) {
	j := newJournal(0, newCodec())
	j.push([]feed.Change{{Kind: feed.Added, New: entry("x 1 1")}})
	saved := j.backlog()
	j.push([]feed.Change{{Kind: feed.Listed}, {Kind: feed.Deleted, Old: entry("x 1 2")}, {Kind: feed.Added, New: entry("y 2 3")}})
	if _, unsafe := j.next(); !unsafe {
		t.Error("an add is safe before any save")
	}
	j.markSafe(&saved)
	for _, want := range []string{"x 1 1 false", "x 1 2 false", "y 2 3 true"} {
		change, unsafe := j.next()
		if got := fmt.Sprint(describe(change.Subject()), " ", unsafe); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		j.finish()
	}
}

func TestABacklogHasEachObjectOfANameOnce(t *testing.T) {
	codec := newCodec()
	j := newJournal(0, codec)
	j.push([]feed.Change{
		{Kind: feed.Updated, Old: entry("x 1 1"), New: entry("x 1 2")}, {Kind: feed.Deleted, Old: entry("x 1 3")},
		{Kind: feed.Added, New: entry("x 2 4")}, {Kind: feed.Updated, Old: entry("x 2 4"), New: entry("x 2 5")},
		{Kind: feed.Added, New: entry("y 3 6")},
	})
	j.next() // A change that is being delivered is not finished with.
	b := j.backlog()
	keys, histories := b.histories(codec)
	var got []string
	for _, key := range keys {
		for _, s := range histories[key] {
			got = append(got, fmt.Sprint(describe(s.Entry), " ", s.gone))
		}
	}
	if want := []string{"x 1 1 true", "x 2 5 false", "none false", "y 3 6 false"}; !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestADoubtedPositionDeletesOnlyWhatThePresentHasReplaced(t *testing.T) {
	present := table.New()
	present.Put(table.Row{Entry: entry("x 1 1")})
	present.Put(table.Row{Entry: entry("y 4 4")})
	present.Mark(new(table.Builder).Unreadable(&scan.Header{Name: []byte("z"), UID: []byte("5")}, nil))
	c := catchUp{codec: newCodec(), rows: present.Snapshot(), position: &position{
		seen:    map[string]state{"x": {Entry: entry("x 1 1")}, "y": {Entry: entry("y 2 2")}, "z": {Entry: entry("z 5 5")}},
		offered: []state{{Entry: entry("x 3 3")}}, logged: []state{{Entry: entry("y 4 4")}, {Entry: entry("z 6 6")}},
	}}
	c.collapse()
	var got []string
	for _, change := range c.changes {
		got = append(got, describe(change.Old)+" > "+describe(change.New))
	}
	if want := []string{"x 3 3 > none", "y 2 2 > none", "z 6 6 > none"}; !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
