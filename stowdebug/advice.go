package stowdebug

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kubestow/kubestow/health"
)

// What is worth a word.
const (
	manyObjects    = 1000
	frequentLists  = 10 // In five minutes.
	frequentRelist = 3
	longBacklog    = 1000
	largeBacklog   = 8 << 20
	longStale      = 3 * time.Minute
	muchMemory     = 10 << 20
	largeObject    = 8 << 10 // As packed.
	seldom         = 5 * time.Minute
)

// advise says what the figures of a watch call for.
func advise(w *health.Watch, packedBytes int64, now time.Time) (advice []string) {
	say := func(format string, args ...any) {
		advice = append(advice, strings.TrimSpace(w.Cluster+" "+w.Resource)+": "+fmt.Sprintf(format, args...))
	}
	var recent health.Activity
	for _, a := range w.Recent {
		recent.Relists, recent.FullLists = recent.Relists+a.Relists, recent.FullLists+a.FullLists
	}

	if w.State == health.Failing {
		say("it cannot be listed, so reads fail. See its last error.")
	} else if age := now.Sub(w.CurrentAsOf); !w.CurrentAsOf.IsZero() && age > longStale {
		say("reads serve a state from %s ago.", age.Round(time.Second))
	}
	if len(w.Unreadable) > 0 && w.Derived != nil {
		say("reads fail where they cover an output with an error, such as %q.", unreadableNames(w)[0])
	} else if w.UnreadableCount > 0 {
		say("lists that cover an unreadable object fail. There are %d: repair or delete %s.", w.UnreadableCount, strings.Join(unreadableNames(w), ", "))
	}
	if w.Unpacked != "" {
		say("objects are held unpacked and save no memory, because %s.", w.Unpacked)
	}
	if recent.FullLists >= frequentLists && w.Objects >= manyObjects {
		say("%s listed all %s objects %d times in five minutes. A label selector or an index would decode only its results.",
			cmp.Or(w.LastFullList, "a caller"), formatCount(w.Objects), recent.FullLists)
	}
	if w.DecodedBytes > muchMemory && w.DecodedBytes > 2*packedBytes {
		say("%s is held decoded because it is read all the time. Read less, or cap it with WithDecodedLimit.", formatBytes(w.DecodedBytes))
	}
	if w.LargestList.Bytes > muchMemory && w.LargestList.Bytes > packedBytes {
		say("%s took a list of %s objects, about %s. That sets the peak more than the cache does.",
			w.LargestList.Site, formatCount(w.LargestList.Objects), formatBytes(w.LargestList.Bytes))
	}
	if packsBadly := w.Resource == "secrets" || packedBytes > largeObject*int64(w.Objects); packsBadly && packedBytes > muchMemory && !w.OnDemand && w.Derived == nil {
		if w.DecodedBytes+w.DecodeRate.BytesPerSecond*int64(seldom/time.Second) < packedBytes {
			say("these take %s and are seldom read. WithOnDemand would hold only their metadata.", formatBytes(packedBytes))
		} else {
			say("these hardly pack. If only some are needed, watch them by label, or watch metadata only.")
		}
	}
	if recent.Relists >= frequentRelist {
		say("it was listed again %d times in five minutes, which loads the server. Check the network and the API server.", recent.Relists)
	}
	for _, s := range w.Subscribers {
		if s.Coalescing || s.Backlog >= longBacklog || s.BacklogBytes >= largeBacklog {
			say("the subscriber %s is %s changes behind, which hold %s. Move its slow work to a queue.",
				s.Name, formatCount(s.Backlog), formatBytes(s.BacklogBytes))
		}
	}
	return advice
}
