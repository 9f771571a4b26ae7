//go:build fieldsv1string

package decode

import "k8s.io/apimachinery/pkg/runtime"

// fieldSets has nothing to do in this build, where apimachinery itself shares
// equal managedFields.
type fieldSets struct{}

func (*fieldSets) share(runtime.Object) (saved int) { return 0 }
