package decode

import (
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
)

// maxNesting is far more than any built-in kind has.
const maxNesting = 200

var errTooDeep = errors.New("the object is nested too deep")

// check returns the error that decoding data would, and allocates next to nothing.
func (p *plan) check(data []byte, depth int) error {
	switch p.shape {
	case structShape:
		return p.checkFields(data, depth)
	case timeShape:
		if _, ok := wholeSeconds(data, 0); ok {
			return nil
		}
	case quantityShape:
		return checkQuantity(data)
	case fieldSetShape:
		if _, ok := soleField(data, 0, firstField); ok {
			return nil
		}
	case opaqueShape:
	}
	return p.checkGenerated(data)
}

func (p *plan) checkGenerated(data []byte) error {
	return p.generated(reflect.New(p.goType).UnsafePointer(), data)
}

func (p *plan) checkFields(data []byte, depth int) error {
	if depth > maxNesting {
		return errTooDeep
	}
	fields := p.compiled()
	for at := 0; at < len(data); {
		tag, _, from, to := shortField(data, at)
		if to < 0 {
			tag, _, from, to = nextField(data, at)
		}
		if to < 0 {
			return p.checkGenerated(data[at:])
		}
		var err error
		switch f := lookup(fields, tag); {
		case f.op == generatedOp:
			err = p.checkGenerated(data[at:to])
		case f.op < messageOp:
		case f.op <= messagesOp:
			if from < to {
				err = f.message.check(data[from:to], depth+1)
			}
		default:
			if _, _, value, ok := mapEntry(data[:to], from); !ok {
				err = p.checkGenerated(data[at:to])
			} else if f.op == quantityMapOp {
				err = checkQuantity(data[value:to])
			}
		}
		if err != nil {
			return err
		}
		at = to
	}
	return nil
}

func checkQuantity(data []byte) error {
	from, ok := soleField(data, 0, firstField)
	if !ok {
		return new(resource.Quantity).Unmarshal(data)
	}
	digits := from
	for digits < len(data) && data[digits]-'0' < 10 {
		digits++
	}
	switch string(data[digits:]) {
	case "", "m", "k", "M", "G", "Ki", "Mi", "Gi":
		if digits > from {
			return nil
		}
	}
	_, err := resource.ParseQuantity(string(data[from:]))
	return err
}
