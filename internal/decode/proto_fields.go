package decode

import "github.com/kubestow/kubestow/internal/scan"

// shortField is nextField for the usual field, whose tag and length are a byte
// each. It is small enough to be inlined.
func shortField(data []byte, at int) (tag, value uint64, from, to int) {
	if from = at + 2; from > len(data) {
		return 0, 0, 0, -1
	}
	tag, value = uint64(data[at]), uint64(data[at+1])
	// Of the wire types left, Bytes is 2 and Varint 0.
	if to = from + int(value*(tag>>1&1)); tag&0x85|value&0x80 != 0 || to > len(data) {
		to = -1
	}
	return tag, value, from, to
}

// nextField reads the field at offset at. A varint is returned as value, and the
// content of any other field is data[from:to]. It returns a negative to for
// anything else, which is for the generated code to judge.
func nextField(data []byte, at int) (tag, value uint64, from, to int) {
	if at+1 < len(data) && data[at]|data[at+1] < 0x80 {
		tag, value, from = uint64(data[at]), uint64(data[at+1]), at+2
	} else {
		if tag, from = scan.Uvarint(data, at); from >= 0 {
			value, from = scan.Uvarint(data, from)
		}
		if from < 0 {
			return 0, 0, 0, -1
		}
	}
	switch {
	case tag&7 == scan.Bytes && value <= uint64(len(data)-from):
		return tag, value, from, from + int(value)
	case tag&7 == scan.Varint:
		return tag, value, from, from
	default:
		return 0, 0, 0, -1
	}
}

// lookup returns the field that a tag stands for. Field zero is always generatedOp.
func lookup(fields []field, tag uint64) *field {
	if number := tag >> 3; number < uint64(len(fields)) && fields[number].wire == uint8(tag&7) {
		return &fields[number]
	}
	return &fields[0]
}

const firstField, secondField = 1<<3 | scan.Bytes, 2<<3 | scan.Bytes

// mapEntry splits data[at:] into the key and value of a map entry, in the one
// layout that Kubernetes writes.
func mapEntry(data []byte, at int) (keyFrom, keyTo, valueFrom int, ok bool) {
	tag, _, keyFrom, keyTo := nextField(data, at)
	if tag != firstField {
		return 0, 0, 0, false
	}
	valueFrom, ok = soleField(data, keyTo, secondField)
	return keyFrom, keyTo, valueFrom, ok
}

// soleField reports whether data[at:] is one field with this tag, and where its
// content starts.
func soleField(data []byte, at int, want uint64) (from int, ok bool) {
	tag, _, from, to := nextField(data, at)
	return from, tag == want && to == len(data)
}

// wholeSeconds reads data[at:] as a Timestamp in the one layout that Kubernetes
// writes: seconds, and then zero nanoseconds.
func wholeSeconds(data []byte, at int) (int64, bool) {
	tag, seconds, _, to := nextField(data, at)
	return int64(seconds), tag == 1<<3|scan.Varint && string(data[to:]) == "\x10\x00"
}
