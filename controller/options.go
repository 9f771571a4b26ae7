package controller

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"
)

// An Option configures a [Controller].
type Option func(*settings)

type settings struct {
	workers                  int
	firstRetry, longestRetry time.Duration
	retryRate                rate.Limit
	retryBurst               int
	gracePeriod              time.Duration
	resync                   time.Duration
}

// WithWorkers sets how many keys are reconciled at once. The default is 1.
func WithWorkers(workers int) Option {
	return func(s *settings) { s.workers = workers }
}

// WithBackoff sets the delay before a failed key is retried. It starts at first, and
// doubles with each failure in a row up to longest. The defaults are client-go's:
// 5 ms and 1,000 s.
func WithBackoff(first, longest time.Duration) Option {
	return func(s *settings) { s.firstRetry, s.longestRetry = first, longest }
}

// WithRetryRate limits the retries of all keys together. The defaults are
// client-go's: 10 a second, after a burst of 100.
func WithRetryRate(perSecond float64, burst int) Option {
	return func(s *settings) { s.retryRate, s.retryBurst = rate.Limit(perSecond), burst }
}

// WithGracePeriod sets how long reconciles may go on once the controller is told to
// stop, before their contexts are cancelled. The default is 20 s, which fits in a
// pod's default of 30 s.
func WithGracePeriod(period time.Duration) Option {
	return func(s *settings) { s.gracePeriod = period }
}

// WithResync has each watch repeat its objects at this period, as
// [kubestow.Resynced] changes. The default is never.
func WithResync(period time.Duration) Option {
	return func(s *settings) { s.resync = period }
}

func newSettings(options []Option) (settings, error) {
	s := settings{
		workers:    1,
		firstRetry: 5 * time.Millisecond, longestRetry: 1000 * time.Second,
		retryRate: 10, retryBurst: 100,
		gracePeriod: 20 * time.Second,
	}
	for _, option := range options {
		option(&s)
	}
	return s, s.validate()
}

func (s *settings) validate() error {
	switch {
	case s.workers < 1:
		return fmt.Errorf("it needs at least one worker, not %d", s.workers)
	case s.firstRetry <= 0 || s.longestRetry < s.firstRetry:
		return fmt.Errorf("the back-off must start above zero and not shrink, but goes from %v to %v", s.firstRetry, s.longestRetry)
	case !(s.retryRate > 0) || s.retryBurst < 1: // Written so to refuse NaN too.
		return fmt.Errorf("the retry rate and burst must be above zero, not %v and %d", s.retryRate, s.retryBurst)
	case s.gracePeriod < 0 || s.resync < 0:
		return errors.New("the grace and resync periods must not be negative")
	}
	return nil
}
