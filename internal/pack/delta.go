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

// expandedSize checks a delta from outside against the size of its base. It returns
// -1 if an opReader would go out of bounds, or the result would pass limit.
func expandedSize(delta string, baseSize, limit int) int {
	rest, ok := []byte(delta), true
	next := func() int {
		value, n := binary.Uvarint(rest)
		if ok = ok && n > 0 && n <= binary.MaxVarintLen32; !ok {
			return 0
		}
		rest = rest[n:]
		return int(value)
	}
	size, from := 0, 0
	for len(rest) > 0 {
		token := next()
		if token>>1 > len(rest) {
			return -1
		}
		rest, from, size = rest[token>>1:], from+token>>1, size+token>>1
		if token&1 != 0 {
			zigzag := next()
			from += zigzag>>1 ^ -(zigzag & 1)
		}
		length := next()
		if size += length; !ok || size > limit || length > 0 && (from < 0 || from+length > baseSize) {
			return -1
		}
		from += length
	}
	return size
}
