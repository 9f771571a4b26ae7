package follow

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/cmd/kubestow/internal/cluster"
	"github.com/kubestow/kubestow/internal/fielddiff"
	"github.com/kubestow/kubestow/internal/printable"
)

// hidden stands in for a Secret's value.
const hidden = "(hidden)"

// secretPaths are the maps of a Secret whose values are hidden. Tools other than
// kubectl also copy the data into annotations, under names of their own.
func secretPaths() [][]string {
	return [][]string{{"data"}, {"stringData"}, {"metadata", "annotations"}}
}

// An event is a change as it is printed. In JSON it extends the API's watch event.
type event struct {
	Type     watch.EventType `json:"type"`
	Time     time.Time       `json:"time"`
	Initial  bool            `json:"initial,omitempty"`
	Inferred bool            `json:"inferred,omitempty"`
	Changes  []field         `json:"changes,omitempty"`
	Object   map[string]any  `json:"object"`
}

type field struct {
	Path string `json:"path"`
	Old  any    `json:"old,omitempty"`
	New  any    `json:"new,omitempty"`
}

// print writes a change in one piece.
func (o *Options) print(resource cluster.Resource, c change) error {
	e := event{Type: watch.Added, Time: time.Now().Truncate(time.Second), Initial: c.Initial, Inferred: c.Inferred, Object: o.content(c.Latest())}
	switch c.Type {
	case kubestow.Updated:
		e.Type, e.Changes = watch.Modified, changedFields(o.content(c.Old), e.Object)
	case kubestow.Deleted:
		e.Type = watch.Deleted
	}
	if resource.Name() == "secrets" && !o.ShowSecrets {
		e.hideSecrets()
	}
	text, err := e.format(o.JSON)
	if err == nil {
		_, err = o.Out.Write(text)
	}
	return err
}

func (e *event) format(asJSON bool) ([]byte, error) {
	if asJSON {
		return printable.JSON(e, "")
	}
	return e.text()
}

func (o *Options) content(ref kubestow.Ref[unstructured.Unstructured]) map[string]any {
	object := ref.Object()
	if !o.ShowManagedFields {
		object.SetManagedFields(nil)
	}
	return object.Object
}

func changedFields(before, after map[string]any) (fields []field) {
	for _, difference := range fielddiff.Diff(before, after) {
		if difference.Path != "metadata.resourceVersion" {
			fields = append(fields, field(difference))
		}
	}
	return fields
}

func (e *event) hideSecrets() {
	for _, path := range secretPaths() {
		found, _, _ := unstructured.NestedFieldNoCopy(e.Object, path...)
		values, _ := found.(map[string]any)
		for key := range values {
			values[key] = hidden
		}
		for i := range e.Changes {
			if f := &e.Changes[i]; strings.HasPrefix(f.Path, strings.Join(path, ".")) {
				f.Old, f.New = hide(f.Old), hide(f.New)
			}
		}
	}
}

func hide(value any) any {
	if value == nil {
		return nil
	}
	return hidden
}
