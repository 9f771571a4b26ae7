package health

import (
	"fmt"
	"strings"

	"github.com/kubestow/kubestow/internal/printable"
)

// A Mutation reports a shared object that a program has changed. It names fields,
// and never gives their values.
type Mutation struct { //nolint:errname // It is a report first, and an error only to be printed.
	Resource string
	Key      string   // "namespace/name".
	Fields   []string // The changed fields, up to 20.

	// Handler is the event handler or index function that was given the object, and
	// was the only one to be. It is empty for a read.
	Handler string
	// ReadAt has the file and line of each read that was given the object, up to 10.
	ReadAt []string
}

// Error implements error, in one line that is safe to print.
func (m *Mutation) Error() string {
	culprit := "by " + m.Handler
	if m.Handler == "" {
		culprit = "after it was read at " + strings.Join(m.ReadAt, ", ")
	}
	return printable.Text(fmt.Sprintf("kubestow: the shared object %s %q was changed %s: %s (change a copy instead)",
		m.Resource, m.Key, culprit, strings.Join(m.Fields, ", ")))
}
