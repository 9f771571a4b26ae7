package stowtest

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/watch"
)

// garbage is neither JSON nor the start of a protobuf field.
const garbage = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"

// frames writes the body of a watch.
type frames struct {
	*body
	kind   *kind
	format format
}

func newFrames(req *request, compress bool) frames {
	mediaType := req.format.mediaType()
	if req.format.protobuf {
		mediaType += ";stream=watch"
	}
	b := req.newBody(http.StatusOK, mediaType)
	b.start(compress)
	return frames{body: b, kind: req.resource.kind, format: req.format}
}

// ends returns what comes before and after an object of a size in its frame.
func (f frames) ends(typ watch.EventType, size int) (head, tail []byte) {
	if !f.format.protobuf {
		return []byte(`{"type":"` + typ + `","object":`), []byte("}\n")
	}
	raw := appendFieldHead(nil, 1, size)
	head = appendField(make([]byte, 4, 32), 1, []byte(typ))
	head = append(appendFieldHead(head, 2, len(raw)+size), raw...)
	binary.BigEndian.PutUint32(head, uint32(len(head)-4+size))
	return head, nil
}

func (f frames) send(typ watch.EventType, encoded []byte) {
	head, tail := f.ends(typ, len(encoded))
	f.write(head)
	f.write(encoded)
	f.write(tail)
}

func (f frames) sendEvent(e event) {
	switch e.typ {
	case watch.Bookmark:
		f.send(e.typ, f.bookmark(e.revision, nil))
	case watch.Deleted:
		f.send(e.typ, must(f.format.whole(f.kind, must(f.kind.restamp(e.object, e.revision)))))
	default:
		f.send(e.typ, must(f.format.whole(f.kind, e.object)))
	}
}

func (f frames) sendError(err error) { f.send(watch.Error, f.format.status(statusOf(err))) }

func (f frames) bookmark(revision int64, annotations map[string]string) []byte {
	obj := f.kind.newObject()
	obj.SetAnnotations(annotations)
	return must(f.format.whole(f.kind, must(f.kind.seal(obj, revision))))
}

// sendDamage sends a fault's bad frame, and reports whether the watch goes on.
func (f frames) sendDamage(fault *Fault, revision int64) bool {
	switch fault.effect {
	case errorEvent:
		f.sendError(f.req.injectedError(fault))
		return false
	case truncate:
		encoded := f.bookmark(revision, nil)
		head, _ := f.ends(watch.Modified, len(encoded))
		f.write(slices.Concat(head, encoded[:len(encoded)/2]))
		f.cut()
	case garble:
		if f.format.protobuf {
			f.write(binary.BigEndian.AppendUint32(nil, uint32(len(garbage))))
		}
		f.write([]byte(garbage))
	case oversize:
		f.sendPadding(fault.size)
	}
	return true
}

// sendPadding sends an event with size bytes of filler, without holding them.
func (f frames) sendPadding(size int) {
	head, tail := f.ends(watch.Added, size)
	if !f.format.protobuf {
		head, tail = append(head, `{"padding":"`...), append([]byte(`"}`), tail...)
	}
	f.write(head)
	filler := bytes.Repeat([]byte("x"), chunkSize)
	for ; size > 0; size -= len(filler) {
		f.write(filler[:min(size, len(filler))])
	}
	f.write(tail)
}
