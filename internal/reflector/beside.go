package reflector

import (
	"context"
	"errors"
	"io"

	"github.com/kubestow/kubestow/health"
)

// checkBeside makes the checks that follow a break, for a watch that has opened without
// them. That watch goes on meanwhile, since the server is most likely only slow.
func (r *Reflector) checkBeside(ctx context.Context) {
	known, ours := r.history, r.version()
	if r.config.Untimed || known.replays || !IsComparable(ours) {
		return
	}
	known.broke = true
	r.probes.Go(func() {
		if r.isBehind(ctx, known.oldest(ours)) || !r.config.Opaque && r.lacksWitness(ctx, &known, ours) {
			r.Relist(health.RelistRewound)
		}
	})
}

func (r *Reflector) isBehind(ctx context.Context, version string) bool {
	if r.ignoresLimit.Load() {
		return false
	}
	theirs, err := r.ServerVersion(ctx)
	return err == nil && IsBefore(theirs, version)
}

// lacksWitness is false where the server cannot tell, as when the witness has expired.
func (r *Reflector) lacksWitness(ctx context.Context, known *history, version string) bool {
	overlap := known.overlap(version, false)
	if !overlap.checking {
		return false
	}
	request := shortWatchOptions(r.options())
	request.ResourceVersion = overlap.from
	w, err := r.open(ctx, request, false)
	if err != nil {
		return false
	}
	defer w.close()
	for overlap.checking {
		event, err := w.next()
		if err != nil {
			return errors.Is(err, io.EOF) || errors.Is(err, errWatchStalled)
		}
		if _, err := known.admit(&overlap, event); err != nil {
			return true
		}
	}
	return false
}
