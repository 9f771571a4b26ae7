//go:build !fieldsv1string

package decode

import (
	"bytes"
	"hash/maphash"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// fieldSets lets hot objects share equal managedFields bytes, which are a third
// of a pod. It holds at most those of the objects that got hot since the last sweep.
type fieldSets struct {
	seed   maphash.Seed
	byHash map[uint64][]byte
}

// share rewrites an object that nobody has seen yet, and returns the bytes saved.
//
//nolint:staticcheck // The accessors for Raw copy it.
func (s *fieldSets) share(object runtime.Object) (saved int) {
	accessor, ok := object.(metav1.Object)
	if _, isMap := object.(*unstructured.Unstructured); !ok || isMap {
		return 0
	}
	if s.byHash == nil {
		s.seed, s.byHash = maphash.MakeSeed(), map[uint64][]byte{}
	}
	for _, entry := range accessor.GetManagedFields() {
		if set := entry.FieldsV1; set != nil && len(set.Raw) > 0 {
			hash := maphash.Bytes(s.seed, set.Raw)
			if known := s.byHash[hash]; bytes.Equal(known, set.Raw) {
				set.Raw, saved = known, saved+len(known)
			} else {
				set.Raw = slices.Clip(set.Raw)
				s.byHash[hash] = set.Raw
			}
		}
	}
	return saved
}
