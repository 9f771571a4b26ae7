package informers

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/informers/internal/builtin"
	"github.com/kubestow/kubestow/internal/engine"
)

// A clientPath leads from a generated clientset to its client for one type, as in
// clientset.SampleV1().Foos(namespace). Such clientsets share a shape but no
// interface, so it takes reflection.
type clientPath struct {
	objectType    runtime.Object
	group, plural string // The names of the methods.
	namespaced    bool
}

type groupClient interface{ RESTClient() rest.Interface }

type watcher interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func findClient(clientset reflect.Type, objectType runtime.Object) (clientPath, error) {
	if clientset == nil {
		return clientPath{}, errors.New("the client is nil")
	}
	for group := range clientset.Methods() {
		if !returns[groupClient](group) {
			continue
		}
		for plural := range group.Type.Out(0).Methods() {
			if returns[watcher](plural) && lists(plural.Type.Out(0), reflect.TypeOf(objectType).Elem()) {
				return clientPath{objectType, group.Name, plural.Name, plural.Type.NumIn() == 1}, nil
			}
		}
	}
	return clientPath{}, fmt.Errorf("%s is not a clientset that can list and watch %T", clientset, objectType)
}

// returns reports whether a method's one result is an interface that includes I.
func returns[I any](method reflect.Method) bool {
	return method.Type.NumOut() == 1 && method.Type.Out(0).Kind() == reflect.Interface &&
		method.Type.Out(0).Implements(reflect.TypeFor[I]())
}

func lists(client, object reflect.Type) bool {
	list, ok := client.MethodByName("List")
	if !ok || list.Type.NumOut() != 2 || list.Type.Out(0).Kind() != reflect.Pointer || list.Type.Out(0).Elem().Kind() != reflect.Struct {
		return false
	}
	items, ok := list.Type.Out(0).Elem().FieldByName("Items")
	return ok && (items.Type == reflect.SliceOf(object) || items.Type == reflect.SliceOf(reflect.PointerTo(object)))
}

func (p clientPath) source(clientset any, namespace string) (engine.Spec, engine.SourceConfig) {
	client := p.restClient(clientset, namespace)
	source := sourceConfigOf(clientset, client, func(namespace string) builtin.Client { return p.client(clientset, namespace) })
	source.ClusterScoped, source.Discover = !p.namespaced, source.Client != nil
	if client == nil {
		return engine.Spec{ObjectType: p.objectType}, source
	}
	return specOf(client, p.objectType), source
}

func (p clientPath) restClient(clientset any, namespace string) *rest.RESTClient {
	if clientset == nil {
		return nil // A test's factory, which will not be started.
	}
	if !p.namespaced {
		namespace = ""
	}
	typed := p.client(clientset, namespace).Typed
	if isOldGeneratedClient(typed) {
		client, _ := p.groupOf(clientset).Interface().(groupClient).RESTClient().(*rest.RESTClient)
		return client
	}
	return restClientOf(typed, namespace)
}

// isOldGeneratedClient knows what client-gen made before Kubernetes 1.31 by its field.
func isOldGeneratedClient(typed any) bool {
	t := reflect.TypeOf(typed)
	if t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct || t.Elem().NumField() == 0 {
		return false
	}
	first := t.Elem().Field(0)
	return first.Name == "client" && first.Type == reflect.TypeFor[rest.Interface]()
}

func (p clientPath) groupOf(clientset any) reflect.Value {
	return reflect.ValueOf(clientset).MethodByName(p.group).Call(nil)[0]
}

func (p clientPath) client(clientset any, namespace string) builtin.Client {
	var arguments []reflect.Value
	if p.namespaced {
		arguments = append(arguments, reflect.ValueOf(namespace))
	}
	typed := p.groupOf(clientset).MethodByName(p.plural).Call(arguments)[0]
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		results := typed.MethodByName("List").Call([]reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(options)})
		list, _ := results[0].Interface().(runtime.Object)
		err, _ := results[1].Interface().(error)
		return list, err
	}
	listWatch := &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: typed.Interface().(watcher).Watch}
	return builtin.Client{ListerWatcherWithContext: listWatch, Typed: typed.Interface()}
}
