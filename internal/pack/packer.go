package pack

import (
	"maps"
	"sync"
	"weak"
)

// minGain is the least that a delta must save, since a base has its own cost.
const minGain = 32

// A Packer chooses bases and encodes deltas. The zero Packer is ready for use by
// one goroutine at a time.
type Packer struct {
	heads   map[uint64]weak.Pointer[base]
	sweepAt int
	roots   roots

	*workspace           // Nil while at rest.
	idle       sync.Pool // Where it rests, until the garbage collector takes it.
}

type workspace struct {
	differ    differ
	near, far []byte // The deltas against the family's head and against a root.
}

// Pack returns a Blob of raw. Objects that are likely to be near copies of each
// other should share a family; a wrong guess costs only space.
func (p *Packer) Pack(raw []byte, family uint64) Blob {
	if len(raw) < 2*minGain {
		return Plain(raw)
	}
	p.wake()
	head := p.heads[family].Value()
	usable := false
	if head != nil {
		p.near, usable = p.differ.diff(p.near[:0], raw, head, len(raw)/2)
		usable = usable && len(p.differ.plain) <= 4*len(raw)
		if usable && len(p.near) <= len(raw)/12+2*minGain {
			return Blob{string(p.near), head}
		}
	}

	s := newSketch(raw)
	root, recurs := p.roots.nearest(&s, len(raw))
	rooted := false
	if root != nil {
		p.far, rooted = p.differ.diff(p.far[:0], raw, root, len(raw)-minGain)
	}
	if usable && (!rooted || 5*len(p.near) < 4*len(p.far)) {
		// The head is poor but the best at hand. Keep it until its deltas have
		// cost as much as a new head would.
		if head.debt += len(p.near); head.debt < len(raw) {
			return Blob{string(p.near), head}
		}
	}

	distant := len(p.far) > len(raw)/7+2*minGain
	if !rooted || distant && recurs {
		head = &base{Blob: Plain(raw)}
		p.roots.remember(&s, head)
	} else {
		head = &base{Blob: Blob{string(p.far), root}}
		if distant {
			p.roots.remember(&s, nil)
		}
	}
	p.setHead(family, head)
	return Blob{base: head}
}

// setHead keeps the map within twice the number of live heads.
func (p *Packer) setHead(family uint64, head *base) {
	if len(p.heads) >= p.sweepAt {
		p.forgetFreedHeads()
	}
	p.heads[family] = weak.Make(head)
}

func (p *Packer) forgetFreedHeads() {
	maps.DeleteFunc(p.heads, func(_ uint64, head weak.Pointer[base]) bool { return head.Value() == nil })
	live := make(map[uint64]weak.Pointer[base], len(p.heads)) // Maps never shrink.
	maps.Copy(live, p.heads)
	p.heads, p.sweepAt = live, 2*len(live)+8
}

func (p *Packer) wake() {
	if p.workspace == nil {
		if p.workspace, _ = p.idle.Get().(*workspace); p.workspace == nil {
			p.workspace = new(workspace)
		}
	}
}

// Rest lets go of the Packer's buffers, and of the base that it used last. Call
// it when no more work is at hand.
func (p *Packer) Rest() {
	if p.workspace == nil {
		return
	}
	if cap(p.near)+cap(p.far) <= maxIdleBuffer {
		p.differ.loaded, p.differ.plain = nil, nil
		p.differ.scratch.Release()
		p.idle.Put(p.workspace)
	}
	p.workspace = nil
}
