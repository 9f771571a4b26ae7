package pack

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
)

// A delta is a run of operations. Each appends a literal and then a copy from
// the base:
//
//	uvarint  length of the stored literal << 2 | hex << 1 | jump
//	bytes    literal; if hex, each byte stands for two lower-case hex digits
//	varint   if jump: the copy's distance from its expected offset
//	uvarint  copy length
//
// A copy is expected where the last one ended, plus the literal's length. So the
// common case, a value replaced by another as long, costs no offset.
//
// State files hold deltas, so this format cannot change without a new version there.
const (
	jumpFlag     = 1
	hexFlag      = 2
	literalShift = 2

	// minHex is the shortest run of hex digits, as in IDs and digests, that is halved.
	minHex = 12
)

// An op is one operation while it is being encoded: the input up to at is a
// literal, and the length bytes there equal the base's at from.
type op struct{ at, from, length int }

func appendOps(delta, raw []byte, ops []op) []byte {
	done, expected := 0, 0
	for _, o := range ops {
		literal, token := raw[done:o.at], 0
		expected += len(literal)
		for start, end := hexRun(literal); end > 0; start, end = hexRun(literal) {
			if start > 0 {
				delta = append(appendLiteral(delta, literal[:start], 0), 0)
			}
			if end == len(literal) {
				literal, token = literal[start:], hexFlag
				break
			}
			delta, literal = append(appendLiteral(delta, literal[start:end], hexFlag), 0), literal[end:]
		}
		if o.length > 0 && o.from != expected {
			delta = binary.AppendVarint(appendLiteral(delta, literal, token|jumpFlag), int64(o.from-expected))
		} else {
			delta = appendLiteral(delta, literal, token)
		}
		delta = binary.AppendUvarint(delta, uint64(o.length))
		done, expected = o.at+o.length, o.from+o.length
	}
	return delta
}

func appendLiteral(delta, literal []byte, flags int) []byte {
	if flags&hexFlag == 0 {
		return append(binary.AppendUvarint(delta, uint64(len(literal)<<literalShift|flags)), literal...)
	}
	delta = binary.AppendUvarint(delta, uint64(len(literal)/2<<literalShift|flags))
	delta, _ = hex.AppendDecode(delta, literal) // hexRun has checked it.
	return delta
}

// hexRun finds the first run of hex digits that is worth halving, cut to an even
// length. End is zero if there is none.
func hexRun(literal []byte) (start, end int) {
	// Each such run has a byte at one of these offsets.
	for probe := minHex - 1; probe < len(literal); probe += minHex {
		if !isHex(literal[probe]) {
			continue
		}
		for start = probe; start > 0 && isHex(literal[start-1]); start-- {
		}
		for end = probe; end < len(literal) && isHex(literal[end]); end++ {
		}
		if end-start >= minHex {
			return start + (end-start)%2, end
		}
	}
	return 0, 0
}

// isHex has no branches, which random digits would defeat.
func isHex(c byte) bool {
	const digits, letters = 0x3ff << '0', 0x3f << ('a' - 64)
	return (uint64(digits)>>c|uint64(letters)>>(c-64))&1 != 0
}

func appendHex(bytes []byte, packed string) []byte {
	const digits = "0123456789abcdef"
	start := len(bytes)
	bytes = slices.Grow(bytes, 2*len(packed))[:start+2*len(packed)]
	for i, out := 0, bytes[start:]; i < len(packed) && len(out) >= 2; i, out = i+1, out[2:] {
		out[0], out[1] = digits[packed[i]>>4], digits[packed[i]&0xf]
	}
	return bytes
}

// uvarint reads from a delta that is known to be whole.
func uvarint(delta string, at int) (value, next int) {
	for shift := 0; ; shift += 7 {
		b := delta[at]
		value, at = value|int(b&0x7f)<<(shift&63), at+1
		if b < 0x80 {
			return value, at
		}
	}
}

func unzigzag(value int) int { return value>>1 ^ -(value & 1) }

// expandedSize checks a delta from outside against the size of its base. It returns
// -1 if expanding it would go out of bounds, or the result would pass limit.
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
		literal := token >> literalShift
		if literal > len(rest) {
			return -1
		}
		if rest = rest[literal:]; token&hexFlag != 0 {
			literal *= 2
		}
		if from += literal; token&jumpFlag != 0 {
			from += unzigzag(next())
		}
		length := next()
		if size += literal + length; !ok || size > limit || length > 0 && (from < 0 || from+length > baseSize) {
			return -1
		}
		from += length
	}
	return size
}
