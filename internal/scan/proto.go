// Package scan reads the structure of protobuf and JSON without decoding it.
package scan

import "errors"

// ErrProto reports bytes that are not well-formed protobuf.
var ErrProto = errors.New("malformed protobuf")

// Protobuf wire types.
const (
	Varint  = 0
	Fixed64 = 1
	Bytes   = 2
	Fixed32 = 5
)

// Uvarint reads a varint at offset at and returns the offset after it, which is
// negative if there is none.
func Uvarint(data []byte, at int) (value uint64, next int) {
	for shift := uint(0); shift < 64 && at < len(data); shift += 7 {
		b := data[at]
		at++
		value |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return value, at
		}
	}
	return 0, -1
}

// Fields walks the fields of a protobuf message.
type Fields struct {
	Number int
	Type   int
	Bytes  []byte // The value of a length-delimited field.
	Varint uint64 // The value of a varint field.

	rest []byte
	err  error
}

// NewFields starts before the first field of message.
func NewFields(message []byte) Fields { return Fields{rest: message} }

// Next moves to the next field. It returns false at the end and on an error.
func (f *Fields) Next() bool {
	if len(f.rest) == 0 {
		return false
	}
	tag, at := Uvarint(f.rest, 0)
	if at < 0 || tag>>3 == 0 || tag>>32 != 0 {
		return f.fail()
	}
	f.Number, f.Type, f.Bytes = int(tag>>3), int(tag&7), nil
	switch f.Type {
	case Varint:
		f.Varint, at = Uvarint(f.rest, at)
	case Bytes:
		var length uint64
		if length, at = Uvarint(f.rest, at); at < 0 || length > uint64(len(f.rest)-at) {
			return f.fail()
		}
		f.Bytes = f.rest[at : at+int(length)]
		at += int(length)
	case Fixed64:
		at += 8
	case Fixed32:
		at += 4
	default:
		return f.fail()
	}
	if at < 0 || at > len(f.rest) {
		return f.fail()
	}
	f.rest = f.rest[at:]
	return true
}

func (f *Fields) fail() bool {
	f.rest, f.err = nil, ErrProto
	return false
}

// Err returns the error that ended the walk, if any.
func (f *Fields) Err() error { return f.err }

// Field returns the last length-delimited field of that number in message.
func Field(message []byte, number int) ([]byte, error) {
	var value []byte
	fields := NewFields(message)
	for fields.Next() {
		if fields.Number == number {
			value = fields.Bytes
		}
	}
	return value, fields.Err()
}
