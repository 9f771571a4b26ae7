package wire

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubestow/kubestow/internal/scan"
)

// A protobuf body is this magic and then an envelope, runtime.Unknown.
const magic = "k8s\x00"

// Field numbers in the envelope and in a list.
const (
	typeField     = 1
	contentField  = 2
	listMetaField = 1
	itemField     = 2
)

func (l *listReader) readProto() error {
	start, err := l.take(uint64(len(magic)))
	if err != nil {
		return err
	}
	if string(start) != magic {
		return badResponse("garbled list: it lacks the protobuf prefix")
	}
	complete := false
	for {
		if ended, err := l.atEnd(); err != nil || ended && complete {
			return err
		}
		number, length, err := l.takeFieldStart()
		if err != nil {
			return err
		}
		switch number {
		case typeField:
			err = l.readProtoType(length)
		case contentField:
			complete, err = true, l.readProtoItems(length)
		default:
			_, err = l.take(length)
		}
		if err != nil {
			return err
		}
	}
}

func (l *listReader) takeFieldStart() (number, length uint64, err error) {
	tag, err := l.takeUvarint()
	if err != nil {
		return 0, 0, err
	}
	if tag&7 != scan.Bytes || tag>>3 == 0 {
		return 0, 0, badResponse("garbled list: %w", scan.ErrProto)
	}
	length, err = l.takeUvarint()
	return tag >> 3, length, err
}

func (l *listReader) readProtoType(length uint64) error {
	data, err := l.take(length)
	if err != nil {
		return err
	}
	var listType runtime.TypeMeta
	if err := listType.Unmarshal(data); err != nil {
		return badResponse("garbled list: %w", err)
	}
	l.kind = listType.Kind
	return nil
}

func (l *listReader) readProtoItems(length uint64) error {
	itemKind, isList := strings.CutSuffix(l.kind, "List")
	if !isList || !l.endpoint.acceptsKind(itemKind) {
		return badResponse("the response is a %.64q, not the list asked for", l.kind)
	}
	for start := l.consumed; uint64(l.consumed-start) < length; {
		number, size, err := l.takeFieldStart()
		if err != nil {
			return err
		}
		if used := uint64(l.consumed - start); used > length || size > length-used {
			return badResponse("garbled list: an item runs past its end")
		}
		data, err := l.take(size)
		if err != nil {
			return err
		}
		switch number {
		case listMetaField:
			if err := l.meta.Unmarshal(data); err != nil {
				return badResponse("garbled list metadata: %w", err)
			}
			l.onContinue(l.meta.Continue)
		case itemField:
			if scan.IsJSON(data) {
				return badResponse("garbled object: %w", scan.ErrProto)
			}
			if err := l.emit(data); err != nil {
				return err
			}
		}
	}
	return nil
}

// Unwrap returns the kind and content of a protobuf body.
func Unwrap(body []byte) (kind, content []byte, err error) {
	envelope, ok := bytes.CutPrefix(body, []byte(magic))
	if !ok {
		return nil, nil, badResponse("garbled object: it lacks the protobuf prefix")
	}
	var typeMeta []byte
	if typeMeta, err = scan.Field(envelope, typeField); err == nil {
		content, _ = scan.Field(envelope, contentField) // The first walk has checked it.
		kind, err = scan.Field(typeMeta, 2)
	}
	if err == nil && scan.IsJSON(content) {
		err = scan.ErrProto
	}
	if err != nil {
		return nil, nil, badResponse("garbled object: %w", err)
	}
	return kind, content, nil
}

func decodeProtoStatus(body []byte, status *metav1.Status) bool {
	kind, content, err := Unwrap(body)
	return err == nil && string(kind) == "Status" && status.Unmarshal(content) == nil
}
