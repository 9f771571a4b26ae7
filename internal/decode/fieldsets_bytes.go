//go:build !fieldsv1string

package decode

import (
	"bytes"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fieldSets lets shared objects share equal managedFields bytes, which are a quarter
// of a decoded pod. It forgets them all when they pass minFieldSets plus its allowance.
//
// The bytes are copies, and never a table's own, since a program can change them.
type fieldSets struct {
	mu              sync.Mutex
	byHash          map[uint64][]byte
	size, allowance int
}

const minFieldSets = 64 << 10

// fill sets target to raw, and returns the bytes that this allocated.
//
//nolint:staticcheck // The accessors for Raw copy it.
func (s *fieldSets) fill(target *metav1.FieldsV1, raw []byte) (allocated int) {
	hash := xxhash.Sum64(raw)
	s.mu.Lock()
	defer s.mu.Unlock()
	if target.Raw = s.byHash[hash]; bytes.Equal(target.Raw, raw) {
		return 0
	}
	if s.size += len(raw); s.size > minFieldSets+s.allowance || s.byHash == nil {
		s.byHash, s.size = map[uint64][]byte{}, len(raw)
	}
	target.Raw = slices.Clip(bytes.Clone(raw))
	s.byHash[hash] = target.Raw
	return len(raw)
}

func (s *fieldSets) allow(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allowance = bytes
}

func (s *fieldSets) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byHash, s.size, s.allowance = nil, 0, 0
}
