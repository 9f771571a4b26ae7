package wire

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
)

const (
	maxDiscoveryBody = 16 << 20
	discoveryTimeout = 30 * time.Second
	// discoveryLife lets the watches that a program starts together share one request.
	discoveryLife = time.Second
)

// An Identity is what the server says about a resource.
type Identity struct {
	Kind          schema.GroupVersionKind
	Resource      schema.GroupVersionResource
	ClusterScoped bool
}

// A directory holds the discovery documents in use, and those of the last discoveryLife.
type directory struct {
	mu        sync.Mutex
	documents map[schema.GroupVersion]*document
}

type document struct {
	readers int           // The directory's lock guards it.
	turn    chan struct{} // Whoever has sent to it owns the rest.
	fetched time.Time
	entries []discovered
}

type discovered struct {
	kind, resource       string
	namespaced, listable bool
}

// Discover finds a resource by its name or, if that is empty, by its kind. One that
// the server has just been seen to lack is a meta.NoResourceMatchError.
func (c *Client) Discover(ctx context.Context, gv schema.GroupVersion, kind, resource string) (Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	doc := c.directory.open(gv)
	defer c.directory.close(doc)
	select {
	case doc.turn <- struct{}{}:
		defer func() { <-doc.turn }()
	case <-ctx.Done():
		return Identity{}, ctx.Err()
	}
	if found, ok := doc.find(gv, kind, resource); ok && !doc.isOld() {
		return found, nil
	}
	entries, err := c.fetchDiscovery(ctx, gv)
	doc.entries, doc.fetched = entries, time.Now()
	if found, ok := doc.find(gv, kind, resource); ok || err != nil {
		return found, err
	}
	missing := gv.WithResource(resource)
	if resource == "" {
		missing, _ = meta.UnsafeGuessKindToResource(gv.WithKind(kind))
	}
	return Identity{}, &meta.NoResourceMatchError{PartialResource: missing}
}

func (d *directory) open(gv schema.GroupVersion) *document {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.documents, func(_ schema.GroupVersion, doc *document) bool { return doc.readers == 0 && doc.isOld() })
	if d.documents == nil {
		d.documents = map[schema.GroupVersion]*document{}
	}
	if d.documents[gv] == nil {
		d.documents[gv] = &document{turn: make(chan struct{}, 1)}
	}
	d.documents[gv].readers++
	return d.documents[gv]
}

func (d *directory) close(doc *document) {
	d.mu.Lock()
	defer d.mu.Unlock()
	doc.readers--
}

func (d *document) isOld() bool { return time.Since(d.fetched) >= discoveryLife }

func (d *document) find(gv schema.GroupVersion, kind, resource string) (found Identity, ok bool) {
	for _, e := range d.entries {
		if e.resource == resource || resource == "" && e.kind == kind {
			found, ok = Identity{gv.WithKind(e.kind), gv.WithResource(e.resource), !e.namespaced}, true
			if e.listable { // A kind may also have a resource that only takes creates.
				break
			}
		}
	}
	return found, ok
}

func (c *Client) fetchDiscovery(ctx context.Context, gv schema.GroupVersion) ([]discovered, error) {
	var list metav1.APIResourceList
	if err := getDocument(ctx, c, groupVersionPath(gv), &list); err != nil {
		return nil, err
	}
	var entries []discovered
	for _, r := range list.APIResources {
		if isSubresource := strings.Contains(r.Name, "/"); !isSubresource {
			entries = append(entries, discovered{r.Kind, r.Name, r.Namespaced, slices.Contains(r.Verbs, "list")})
		}
	}
	return entries, nil
}

func getDocument[T any](ctx context.Context, c *Client, path []string, document *T) error {
	response, err := c.get(ctx, path, nil, runtime.ContentTypeJSON, false)
	if err != nil {
		return err
	}
	defer response.close()
	body, err := io.ReadAll(io.LimitReader(response.body, maxDiscoveryBody))
	if err != nil {
		return truncation(err)
	}
	if err := json.Unmarshal(body, document); err != nil {
		return badResponse("garbled discovery document: %w", err)
	}
	return nil
}

// Rediscover asks for a resource anew. It is a meta.NoResourceMatchError only where an API
// server has said that it lacks it, since a proxy with no route answers 404 too.
func (c *Client) Rediscover(ctx context.Context, resource schema.GroupVersionResource) (Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	entries, err := c.fetchDiscovery(ctx, resource.GroupVersion())
	if apierrors.IsNotFound(err) && c.lacks(ctx, resource.GroupVersion()) {
		err = nil
	}
	if found, ok := (&document{entries: entries}).find(resource.GroupVersion(), "", resource.Resource); ok || err != nil {
		return found, err
	}
	return Identity{}, &meta.NoResourceMatchError{PartialResource: resource}
}

// lacks reports whether the server lists its groups, and a version is not among them.
func (c *Client) lacks(ctx context.Context, gv schema.GroupVersion) bool {
	var groups metav1.APIGroupList
	return gv.Group != "" && getDocument(ctx, c, []string{"apis"}, &groups) == nil &&
		!slices.Contains(metav1.ExtractGroupVersions(&groups), gv.String())
}
