package pack

import "encoding/binary"

// A delta is a run of operations. Each appends a literal and then a copy from
// the base:
//
//	uvarint  literal length << 1 | jump
//	bytes    literal
//	varint   if jump: the copy's distance from its expected offset
//	uvarint  copy length
//
// A copy is expected where the last one ended, plus the literal's length. So the
// common case, a value replaced by another as long, costs no offset.

// An op is one operation while it is being encoded: the input up to at is a
// literal, and the length bytes there equal the base's at from.
type op struct{ at, from, length int }

func appendOps(delta, raw []byte, ops []op) []byte {
	done, expected := 0, 0
	for _, o := range ops {
		literal := raw[done:o.at]
		expected += len(literal)
		token := uint64(len(literal)) << 1
		jump := o.length > 0 && o.from != expected
		if jump {
			token |= 1
		}
		delta = append(binary.AppendUvarint(delta, token), literal...)
		if jump {
			delta = binary.AppendVarint(delta, int64(o.from-expected))
		}
		delta = binary.AppendUvarint(delta, uint64(o.length))
		done, expected = o.at+o.length, o.from+o.length
	}
	return delta
}

// An opReader walks a delta that appendOps wrote.
type opReader struct {
	rest         string
	literal      string
	from, length int
}

func (r *opReader) next() bool {
	if r.rest == "" {
		return false
	}
	token := r.uvarint()
	r.literal, r.rest = r.rest[:token>>1], r.rest[token>>1:]
	r.from += r.length + len(r.literal)
	if token&1 != 0 {
		zigzag := r.uvarint()
		r.from += zigzag>>1 ^ -(zigzag & 1)
	}
	r.length = r.uvarint()
	return true
}

func (r *opReader) uvarint() int {
	value := 0
	for i := 0; ; i++ {
		b := r.rest[i]
		value |= int(b&0x7f) << (7 * i)
		if b < 0x80 {
			r.rest = r.rest[i+1:]
			return value
		}
	}
}
