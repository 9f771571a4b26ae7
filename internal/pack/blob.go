// Package pack stores byte strings as differences from similar ones.
//
// A Blob is a delta against a base, and a base is either plain bytes or a delta
// against plain bytes:
//
//	blob ──▶ head (first of its family) ──▶ root (first of its template)
//
// Blobs point to their bases and the Packer points to them only weakly, so the
// garbage collector frees a base together with the last blob that needs it.
package pack

import (
	"iter"
	"strings"
	"unsafe"
)

// A Blob is an immutable packed byte string. The zero Blob is empty.
type Blob struct {
	// Without a base, delta is the plain bytes. With one, an empty delta stands
	// for the base itself.
	delta string
	base  *base
}

// A base is a blob that others are deltas against.
type base struct {
	Blob
	// debt sums the oversized deltas against this base. Only the Packer uses it.
	debt int
}

// Plain returns a Blob that holds a copy of raw as it is.
func Plain(raw []byte) Blob { return Blob{delta: string(raw)} }

// IsZero reports whether b is empty.
func (b Blob) IsZero() bool { return b.base == nil && b.delta == "" }

// resolve looks through a blob that merely stands for its base.
func (b Blob) resolve() Blob {
	if b.base != nil && b.delta == "" {
		return b.base.Blob
	}
	return b
}

// Size returns the bytes that b holds, apart from bases that it shares.
func (b Blob) Size() int { return len(b.resolve().delta) }

// A Scratch holds the buffers for expanding blobs. It serves one goroutine at a
// time, and what it returns is valid until its next use.
type Scratch struct {
	bytes      []byte
	pieces     []string
	basePieces []string
	baseEnds   []int
}

// maxIdleBuffer is the largest buffer that is kept between uses.
const maxIdleBuffer = 128 << 10

// Release drops oversized buffers and all references to blobs.
func (s *Scratch) Release() {
	if cap(s.bytes) > maxIdleBuffer {
		*s = Scratch{}
	}
	clear(s.pieces)
	clear(s.basePieces)
}

// Expand returns the bytes that were packed into b.
func (s *Scratch) Expand(b Blob) []byte {
	raw, _ := s.ExpandPieces(b)
	return raw
}

// ExpandPieces also returns the same bytes as consecutive pieces of the blob and
// its bases. The pieces themselves never change, so a decoder may keep parts of
// them in place of copies.
func (s *Scratch) ExpandPieces(b Blob) (raw []byte, pieces []string) {
	s.split(b.resolve())
	s.bytes = s.bytes[:0]
	for _, piece := range s.pieces {
		s.bytes = append(s.bytes, piece...)
	}
	return s.bytes, s.pieces
}

func (s *Scratch) split(b Blob) {
	clear(s.pieces)
	s.pieces = s.pieces[:0]
	switch {
	case b.base == nil:
		s.pieces = append(s.pieces, b.delta)
	case b.base.base == nil:
		s.pieces = appendPieces(s.pieces, b.delta, b.base.delta)
	default:
		clear(s.basePieces)
		s.basePieces = appendPieces(s.basePieces[:0], b.base.delta, b.base.base.delta)
		s.splitThroughBase(b.delta)
	}
}

func appendPieces(pieces []string, delta, plain string) []string {
	for ops := (opReader{rest: delta}); ops.next(); {
		if ops.literal != "" {
			pieces = append(pieces, ops.literal)
		}
		if ops.length > 0 {
			pieces = append(pieces, plain[ops.from:ops.from+ops.length])
		}
	}
	return pieces
}

// splitThroughBase is appendPieces for a base that is itself in pieces.
func (s *Scratch) splitThroughBase(delta string) {
	s.baseEnds = s.baseEnds[:0]
	end := 0
	for _, piece := range s.basePieces {
		end += len(piece)
		s.baseEnds = append(s.baseEnds, end)
	}
	at := 0 // Copies mostly move forward, so the search starts where the last ended.
	for ops := (opReader{rest: delta}); ops.next(); {
		if ops.literal != "" {
			s.pieces = append(s.pieces, ops.literal)
		}
		for from, to := ops.from, ops.from+ops.length; from < to; {
			for s.baseEnds[at] <= from {
				at++
			}
			for at > 0 && s.baseEnds[at-1] > from {
				at--
			}
			piece := s.basePieces[at]
			piece = piece[len(piece)-(s.baseEnds[at]-from):]
			piece = piece[:min(len(piece), to-from)]
			s.pieces = append(s.pieces, piece)
			from += len(piece)
		}
	}
}

// Equal reports whether b holds exactly raw.
func (s *Scratch) Equal(b Blob, raw []byte) bool {
	s.split(b.resolve())
	rest := view(raw)
	for _, piece := range s.pieces {
		var ok bool
		if rest, ok = strings.CutPrefix(rest, piece); !ok {
			return false
		}
	}
	return rest == ""
}

// A Meter adds up the memory behind blobs, and counts each base once.
type Meter struct{ seen map[*base]struct{} }

// Add returns the bytes that b adds to the blobs that the Meter has seen.
func (m *Meter) Add(b Blob) int {
	if m.seen == nil {
		m.seen = map[*base]struct{}{}
	}
	size := len(b.delta)
	for shared := range b.bases() {
		if _, ok := m.seen[shared]; ok {
			break
		}
		m.seen[shared] = struct{}{}
		size += len(shared.delta) + int(unsafe.Sizeof(*shared))
	}
	return size
}

func (b Blob) bases() iter.Seq[*base] {
	return func(yield func(*base) bool) {
		for shared := b.base; shared != nil && yield(shared); shared = shared.base {
		}
	}
}

// view returns raw as a string, for reads that end before raw changes.
func view(raw []byte) string { return unsafe.String(unsafe.SliceData(raw), len(raw)) }
