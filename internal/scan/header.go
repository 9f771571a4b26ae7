package scan

import (
	"bytes"
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Header is the part of an object's metadata that a table is organised by. Its
// fields point into the bytes that it was read from.
type Header struct {
	Namespace, Name, UID, Version []byte
	Labels                        []Label
	Owners                        [][]byte // UIDs.
}

// A Label is one of an object's labels.
type Label struct{ Key, Value []byte }

// Field numbers in ObjectMeta, which is field 1 of every object.
const (
	metadataField  = 1
	nameField      = 1
	namespaceField = 3
	uidField       = 5
	versionField   = 6
	labelsField    = 11
	ownersField    = 13
	ownerUIDField  = 4
)

// IsJSON tells the two encodings of an object apart. No protobuf message starts
// with a brace, which would open a group.
func IsJSON(object []byte) bool { return len(object) > 0 && object[0] == '{' }

// Reset empties h and keeps its capacity.
func (h *Header) Reset() {
	clear(h.Labels)
	clear(h.Owners)
	*h = Header{Labels: h.Labels[:0], Owners: h.Owners[:0]}
}

// Read fills h from an object: bare protobuf, or JSON that a Value has accepted.
// After an error h holds what came before it.
func (h *Header) Read(object []byte) error {
	h.Reset()
	if IsJSON(object) {
		h.readJSON(object)
		return nil
	}
	fields := NewFields(object)
	for fields.Next() {
		if fields.Number == metadataField {
			if err := h.readProto(fields.Bytes); err != nil {
				return err
			}
		}
	}
	return fields.Err()
}

// SetFrom fills h from a decoded object.
func (h *Header) SetFrom(object metav1.Object) {
	h.Reset()
	h.Namespace, h.Name = []byte(object.GetNamespace()), []byte(object.GetName())
	h.UID, h.Version = []byte(object.GetUID()), []byte(object.GetResourceVersion())
	for key, value := range object.GetLabels() {
		h.Labels = append(h.Labels, Label{[]byte(key), []byte(value)})
	}
	slices.SortFunc(h.Labels, func(a, b Label) int { return bytes.Compare(a.Key, b.Key) })
	for _, owner := range object.GetOwnerReferences() {
		h.Owners = append(h.Owners, []byte(owner.UID))
	}
}

// Metadata returns the encoded ObjectMeta of an object.
func Metadata(object []byte) ([]byte, error) {
	if IsJSON(object) {
		return Member(object, "metadata"), nil
	}
	return Field(object, metadataField)
}

func (h *Header) readProto(metadata []byte) error {
	fields := NewFields(metadata)
	for fields.Next() {
		switch fields.Number {
		case nameField:
			h.Name = fields.Bytes
		case namespaceField:
			h.Namespace = fields.Bytes
		case uidField:
			h.UID = fields.Bytes
		case versionField:
			h.Version = fields.Bytes
		case labelsField:
			key, keyErr := Field(fields.Bytes, 1)
			value, valueErr := Field(fields.Bytes, 2)
			if err := cmp.Or(keyErr, valueErr); err != nil {
				return err
			}
			h.Labels = append(h.Labels, Label{key, value})
		case ownersField:
			uid, err := Field(fields.Bytes, ownerUIDField)
			if err != nil {
				return err
			}
			h.Owners = append(h.Owners, uid)
		}
	}
	return fields.Err()
}

func (h *Header) readJSON(object []byte) {
	for key, metadata := range Members(object) {
		if string(key) != "metadata" {
			continue
		}
		for key, rest := range Members(metadata) {
			h.readJSONMember(key, rest)
		}
		return
	}
}

func (h *Header) readJSONMember(key, rest []byte) {
	switch string(key) {
	case "name":
		h.Name, _ = String(rest)
	case "namespace":
		h.Namespace, _ = String(rest)
	case "uid":
		h.UID, _ = String(rest)
	case "resourceVersion":
		h.Version, _ = String(rest)
	case "labels":
		for key, rest := range Members(rest) {
			value, _ := String(rest)
			h.Labels = append(h.Labels, Label{key, value})
		}
	case "ownerReferences":
		for owner := range Elements(rest) {
			uid, _ := String(Member(owner, "uid"))
			h.Owners = append(h.Owners, uid)
		}
	}
}

// UID returns the UID of an object that Read has accepted.
func UID(object []byte) []byte {
	if IsJSON(object) {
		for key, metadata := range Members(object) {
			if string(key) == "metadata" {
				uid, _ := String(Member(metadata, "uid"))
				return uid
			}
		}
		return nil
	}
	metadata, _ := Field(object, metadataField)
	uid, _ := Field(metadata, uidField)
	return uid
}
