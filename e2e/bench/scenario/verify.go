package scenario

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// verifiedObjects is about how many objects are compared in full.
const verifiedObjects = 25

// verify fails unless the cache holds what the server does.
func (r *run) verify(ctx context.Context) error {
	if held, err := r.cache.Len(); err != nil {
		return err
	} else if held != r.target.Objects {
		return fmt.Errorf("the cache holds %d objects, not %d", held, r.target.Objects)
	}
	if r.cache.Get == nil {
		return nil
	}
	keys := r.target.Keys
	for at := 0; at < len(keys); at += len(keys)/verifiedObjects + 1 {
		if err := r.verifyObject(ctx, keys[at]); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) verifyObject(ctx context.Context, key types.NamespacedName) error {
	got, err := r.cache.Get(key)
	if err != nil {
		return err
	}
	want := reflect.New(reflect.TypeOf(got).Elem()).Interface().(metav1.Object) // As got is.
	if err := r.fetch(ctx, key, want); err != nil {
		return err
	}
	if r.cache.DropsManagedFields {
		want.SetManagedFields(nil)
	}
	var contents [2]map[string]any
	for i, object := range []metav1.Object{got, want} {
		encoded, err := json.Marshal(object)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(encoded, &contents[i]); err != nil {
			return err
		}
		// Caches differ in whether they set these.
		delete(contents[i], "kind")
		delete(contents[i], "apiVersion")
	}
	if !reflect.DeepEqual(contents[0], contents[1]) {
		return fmt.Errorf("the cache's %s differs from the server's", key)
	}
	return nil
}

// fetch asks the server for an object, in JSON and with no cache's help.
func (r *run) fetch(ctx context.Context, key types.NamespacedName, into metav1.Object) error {
	body, err := Request(ctx, r.config, Path(r.target.Resources[0], key), "application/json")
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(into)
}

// Path returns the URL path of an object, or of all objects for the zero key.
func Path(resource schema.GroupVersionResource, key types.NamespacedName) string {
	root := "/api"
	if resource.Group != "" {
		root = "/apis/" + resource.Group
	}
	if key.Namespace != "" {
		key.Namespace = "namespaces/" + key.Namespace
	}
	return path.Join(root, resource.Version, key.Namespace, resource.Resource, key.Name)
}

// Request returns the uncompressed body of a successful GET.
func Request(ctx context.Context, config *rest.Config, path, mediaType string) (io.ReadCloser, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", mediaType)
	request.Header.Set("Accept-Encoding", "identity")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return response.Body, nil
}
