//go:build fieldsv1string

package decode

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// fieldSets holds nothing in this build, where apimachinery itself shares equal
// managedFields.
type fieldSets struct{}

func (*fieldSets) fill(target *metav1.FieldsV1, raw []byte) (allocated int) {
	target.SetRawBytes(raw)
	return 0
}

func (*fieldSets) allow(int) {}

func (*fieldSets) forget() {}
