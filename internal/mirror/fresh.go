package mirror

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubestow/kubestow/health"
)

const (
	// patience is how long a reader waits for the open watch before it hurries.
	patience = 200 * time.Millisecond
	// maxSigns bounds the writes that are awaited one by one.
	maxSigns = 256
)

// debts are the writes that the sink may not reflect yet.
type debts struct {
	writes  uint64        // Counts all that were ever expected.
	version string        // The highest version among them.
	signs   []func() bool // For those without a version: each reports its arrival.
	unknown bool          // Whether only the server can say what to wait for.
}

func (d *debts) forgive() { *d = debts{writes: d.writes} }

// Expect notes a write with this version, for AwaitWrites.
func (m *Mirror) Expect(version string) {
	p := &m.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !isComparable(version):
		p.owed.unknown = true
	case p.has(version):
		return
	case p.owed.version == "" || IsBefore(p.owed.version, version):
		p.owed.version = version
	}
	p.owed.writes++
}

// ExpectSign notes a write without a version, which the sink reflects once
// arrived reports true. That function must not block.
func (m *Mirror) ExpectSign(arrived func() bool) {
	p := &m.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.owed.writes++
	if len(p.owed.signs) == maxSigns {
		p.owed.signs = pendingSigns(p.owed.signs)
	}
	if len(p.owed.signs) == maxSigns {
		p.owed.signs, p.owed.unknown = nil, true
	}
	p.owed.signs = append(p.owed.signs, arrived)
}

func pendingSigns(signs []func() bool) []func() bool {
	return slices.DeleteFunc(slices.Clone(signs), func(arrived func() bool) bool { return arrived() })
}

// AwaitWrites returns once the sink reflects every write expected so far.
func (m *Mirror) AwaitWrites(ctx context.Context) error {
	p := &m.progress
	p.mu.Lock()
	p.owed.signs = pendingSigns(p.owed.signs)
	owed := p.owed
	p.mu.Unlock()

	if !owed.unknown && len(owed.signs) > 0 {
		arrived, err := m.awaitSigns(ctx, owed.signs)
		if err != nil {
			return err
		}
		owed.unknown = !arrived
	}
	if !owed.unknown {
		if owed.version == "" {
			return nil
		}
		_, err := m.await(ctx, owed.version)
		return err
	}
	if err := m.AwaitPresent(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.owed.writes == owed.writes {
		p.owed.forgive()
	}
	return nil
}

func (m *Mirror) awaitSigns(ctx context.Context, signs []func() bool) (arrived bool, err error) {
	impatient := time.NewTimer(patience)
	defer impatient.Stop()
	for {
		m.progress.mu.Lock()
		changed := m.progress.nextChange()
		m.progress.mu.Unlock()
		if signs = pendingSigns(signs); len(signs) == 0 {
			return true, nil
		}
		select {
		case <-changed:
		case <-impatient.C:
			return false, nil
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
	}
}

// AwaitPresent returns once the sink is as new as the server was at the call.
func (m *Mirror) AwaitPresent(ctx context.Context) error {
	var (
		backoff Backoff
		start   = time.Now()
	)
	for {
		version, err := m.ServerVersion(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil {
			_, err = m.await(ctx, version)
			return err
		}
		failure := m.Describe("list", err)
		if !oftenPasses(failure.Cause, err) || time.Since(start) >= failureGrace {
			return failure
		}
		retryCtx, cancel := context.WithDeadline(ctx, start.Add(failureGrace))
		backoff.Wait(retryCtx, err)
		expired := retryCtx.Err() != nil
		cancel()
		if expired && ctx.Err() == nil {
			return failure
		}
	}
}

// AwaitVersion returns once the sink is at least as new as version.
func (m *Mirror) AwaitVersion(ctx context.Context, version string) error {
	rejected := func(problem string) error {
		return &health.Error{
			Cause: health.Rejected, Resource: m.Resource.GroupResource().String(), Namespace: m.Namespace,
			Err: fmt.Errorf("resource version %q %s", version, problem),
		}
	}
	if !isComparable(version) {
		return rejected("is not a positive integer")
	}
	reached, err := m.await(ctx, version)
	if err == nil && !reached {
		return rejected("is ahead of the server")
	}
	return err
}

// await waits for version, or for a list that began after the call. Such a list
// falls short only of a version that the server does not have.
func (m *Mirror) await(ctx context.Context, version string) (reached bool, err error) {
	p := &m.progress
	p.mu.Lock()
	earlierLists, reached := p.listsBegun, version != "" && p.has(version)
	p.mu.Unlock()
	if reached {
		return true, nil
	}
	impatient := time.NewTicker(patience)
	defer impatient.Stop()
	for {
		p.mu.Lock()
		reached, relisted, stopped := version != "" && p.has(version), p.listDone > earlierLists, p.stopped
		changed := p.nextChange()
		p.mu.Unlock()
		if reached || relisted {
			return reached, nil
		}
		if stopped {
			return false, &health.Error{Cause: health.Closed, Resource: m.Resource.GroupResource().String()}
		}
		select {
		case <-changed:
		case <-impatient.C:
			if _, failure := m.Standing(); failure != nil {
				return false, failure
			}
			p.hurry(version)
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
	}
}

// OwesWrites reports whether AwaitWrites may have to wait.
func (m *Mirror) OwesWrites() bool {
	p := &m.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.owed.version != "" || p.owed.unknown || len(p.owed.signs) > 0
}
