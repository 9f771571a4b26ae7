package pack

import (
	"math"
	"unsafe"
)

// maxIdleBuffer is the largest buffer that is kept between uses.
const maxIdleBuffer = 128 << 10

// A Scratch holds the buffers for expanding blobs. It serves one goroutine at a
// time, and what it returns is valid until its next use.
type Scratch struct {
	root       string
	head, blob expansion
}

// An expansion is the result of one delta, and where each part of it came from.
type expansion struct {
	delta string
	bytes []byte
	spans []span
	at    int // The span that was looked at last.
}

// A span is a stretch of an expansion. Adding shift to an offset in it gives the
// offset of the same byte in its origin.
type span struct {
	end, shift int32
	origin     origin
}

type origin uint8

const (
	inBase origin = iota
	inDelta
	nowhere
)

// Release drops oversized buffers and all references to blobs.
func (s *Scratch) Release() {
	if cap(s.blob.bytes)+cap(s.head.bytes) > 2*maxIdleBuffer {
		*s = Scratch{}
	}
	s.root, s.head.delta, s.blob.delta = "", "", ""
}

// Expand returns the bytes that were packed into b. They must not be changed.
func (s *Scratch) Expand(b Blob) []byte {
	b = b.resolve()
	s.head.delta, s.blob.delta = "", ""
	switch {
	case b.base == nil:
		s.root = b.delta
		return unsafe.Slice(unsafe.StringData(b.delta), len(b.delta))
	case b.base.base == nil:
		s.root = b.base.delta
		s.blob.expand(b.delta, s.root)
	default:
		s.root = b.base.base.delta
		s.head.expand(b.base.delta, s.root)
		s.blob.expand(b.delta, unsafe.String(unsafe.SliceData(s.head.bytes), len(s.head.bytes)))
	}
	return s.blob.bytes
}

func (e *expansion) expand(delta, base string) {
	bytes, spans := e.bytes[:0], e.spans[:0]
	for at, from := 0, 0; at < len(delta); {
		var token, length int
		token, at = uvarint(delta, at)
		if size := token >> literalShift; size > 0 {
			start, origin := len(bytes), inDelta
			if token&hexFlag == 0 {
				bytes = append(bytes, delta[at:at+size]...)
			} else {
				bytes, origin = appendHex(bytes, delta[at:at+size]), nowhere
			}
			spans = append(spans, span{int32(len(bytes)), int32(at - start), origin})
			at, from = at+size, from+len(bytes)-start
		}
		if token&jumpFlag != 0 {
			var jump int
			jump, at = uvarint(delta, at)
			from += unzigzag(jump)
		}
		if length, at = uvarint(delta, at); length > 0 {
			shift := from - len(bytes)
			bytes = append(bytes, base[from:from+length]...)
			spans = append(spans, span{int32(len(bytes)), int32(shift), inBase})
			from += length
		}
	}
	e.delta, e.bytes, e.spans, e.at = delta, bytes, spans, 0
}

// Lasting returns the bytes of the last expansion from an offset on, as far as the
// blob or its bases hold them in one piece, which may be nowhere. The string never
// changes, so a decoder may keep parts of it in place of copies.
func (s *Scratch) Lasting(from int) string {
	length := math.MaxInt32
	for _, e := range [...]*expansion{&s.blob, &s.head} {
		if e.delta == "" {
			break
		}
		found := e.spanAt(from)
		if found.origin == nowhere {
			return ""
		}
		length, from = min(length, int(found.end)-from), from+int(found.shift)
		if found.origin == inDelta {
			return e.delta[from : from+length]
		}
	}
	return s.root[from:][:min(length, len(s.root)-from)]
}

// spanAt searches from the last result, since reads mostly move forward.
func (e *expansion) spanAt(offset int) *span {
	at := e.at
	for int(e.spans[at].end) <= offset {
		at++
	}
	for at > 0 && int(e.spans[at-1].end) > offset {
		at--
	}
	e.at = at
	return &e.spans[at]
}
