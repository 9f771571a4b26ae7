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
	// The highest version among them, and among those since the last list began.
	version, sinceList string
	// Of the writes without a version, some have a sign that reports their arrival.
	signs []func() bool
	// For the others only the server can say what to wait for. These count all that
	// there have been, and those that it has answered for.
	unknowns, resolved uint64
}

func (d *debts) add(version string) {
	for _, highest := range [...]*string{&d.version, &d.sinceList} {
		if *highest == "" || IsBefore(*highest, version) {
			*highest = version
		}
	}
}

func (d *debts) giveUpOnSigns() {
	d.signs = nil
	d.unknowns++
}

// Expect notes a write with this version, for AwaitWrites.
func (m *Mirror) Expect(version string) {
	p := &m.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	if !isComparable(version) {
		p.owed.unknowns++
	} else if !p.has(version) {
		p.owed.add(version)
	}
}

// ExpectSign notes a write without a version, which the sink reflects once
// arrived reports true. That function must not block.
func (m *Mirror) ExpectSign(arrived func() bool) {
	p := &m.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.owed.signs) == maxSigns {
		p.owed.signs = pendingSigns(p.owed.signs)
	}
	if len(p.owed.signs) == maxSigns {
		p.owed.giveUpOnSigns()
	}
	p.owed.signs = append(p.owed.signs, arrived)
}

func pendingSigns(signs []func() bool) []func() bool {
	return slices.DeleteFunc(slices.Clone(signs), func(arrived func() bool) bool { return arrived() })
}

// AwaitWrites returns once the sink reflects every write expected so far.
func (m *Mirror) AwaitWrites(ctx context.Context) error {
	owed := m.progress.changeDebts(func(d *debts) { d.signs = pendingSigns(d.signs) })
	if len(owed.signs) > 0 {
		if arrived, err := m.awaitSigns(ctx, owed.signs); err != nil {
			return err
		} else if !arrived {
			owed = m.progress.changeDebts((*debts).giveUpOnSigns)
		}
	}
	if owed.unknowns > owed.resolved {
		present, err := m.askPresent(ctx)
		if err != nil {
			return err
		}
		// Later readers need only wait for that version, which is past all of these.
		if owed.version = present; isComparable(present) {
			m.progress.changeDebts(func(d *debts) {
				d.add(present)
				d.resolved = max(d.resolved, owed.unknowns)
			})
		}
	} else if owed.version == "" {
		return nil
	}
	_, err := m.await(ctx, owed.version)
	return err
}

func (p *progress) changeDebts(change func(*debts)) debts {
	p.mu.Lock()
	defer p.mu.Unlock()
	if change(&p.owed); p.owed.version != "" && p.has(p.owed.version) {
		p.owed.version = ""
	}
	return p.owed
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
	version, err := m.askPresent(ctx)
	if err == nil {
		_, err = m.await(ctx, version)
	}
	return err
}

// askPresent retries, for a moment, the failures that often pass.
func (m *Mirror) askPresent(ctx context.Context) (string, error) {
	retrying, cancel := context.WithTimeout(ctx, failureGrace)
	defer cancel()
	for backoff := new(Backoff); ; {
		version, err := m.presentVersion(ctx)
		if err == nil {
			return version, nil
		}
		failure := m.Describe("list", err)
		passes := oftenPasses(failure.Cause, err)
		if passes {
			backoff.Wait(retrying, err)
		}
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		if !passes || retrying.Err() != nil {
			return "", failure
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
	return p.owed.version != "" || p.owed.unknowns > p.owed.resolved || len(p.owed.signs) > 0
}
