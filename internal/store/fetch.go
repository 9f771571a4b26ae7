package store

import (
	"context"
	"iter"
	"time"

	"github.com/kubestow/kubestow/internal/table"
)

func (s *Store) isOnDemand() bool { return s.config.Watch != nil && s.config.Watch.IsOnDemand() }

// fetch returns the entries to read in place of those that match q.
func (s *Store) fetch(entries iter.Seq[*table.Entry], q table.Query) (iter.Seq[*table.Entry], error) {
	if !s.isOnDemand() {
		return entries, nil
	}
	return s.config.Watch.FetchAll(context.Background(), s.current(), entries, q, s.listOptions)
}

// fetchUntilDone is fetch for a list of everything that cannot fail. One that lacked objects
// would pass for the truth, so it tries again for as long as the informer runs. After that
// it has no objects.
func (s *Store) fetchUntilDone(rows *table.Snapshot) iter.Seq[*table.Entry] {
	const retryPeriod = 5 * time.Second
	for logged := false; ; logged, rows = true, s.rows() {
		entries, err := s.fetch(rows.All(), table.Query{})
		if err == nil {
			return entries
		}
		if !logged {
			s.config.Watch.Logger().Error(err, "A read that cannot fail waits until its objects can be fetched")
		}
		select {
		case <-time.After(retryPeriod):
		case <-s.config.Watch.Done():
			return func(func(*table.Entry) bool) {}
		}
	}
}
