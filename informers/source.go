package informers

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/watchlist"

	"github.com/kubestow/kubestow/informers/internal/builtin"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/wire"
)

// restClientOf returns what a generated client makes its requests with, or nil. A
// fake has none. Nor does a wrapper, whose List and Watch must not be bypassed, nor the
// client that a wrapper gives for another namespace than was asked for.
func restClientOf(typed any, namespace string) *rest.RESTClient {
	generated, ok := typed.(interface {
		GetClient() rest.Interface
		GetNamespace() string
	})
	if !ok || generated.GetNamespace() != namespace {
		return nil
	}
	client, _ := generated.GetClient().(*rest.RESTClient)
	return client
}

// sourceConfigOf reads bytes through client where it can, and otherwise Go values.
func sourceConfigOf(clientset any, client *rest.RESTClient, typed func(namespace string) builtin.Client) engine.SourceConfig {
	if client != nil {
		if direct, err := wireClient(client); err == nil {
			return engine.SourceConfig{Client: direct}
		}
	}
	source := valuesFrom(clientset)
	source.Values = func(namespace string) wire.ListerWatcher {
		return &wholeLister{ListerWatcherWithContext: typed(namespace), unpaged: source.Unpacked != ""}
	}
	return source
}

// valuesFrom describes a source of Go values. Those of a fake are held as they are, since
// tests compare and change them in ways that a program does not.
func valuesFrom(origin any) engine.SourceConfig {
	source := engine.SourceConfig{Untimed: watchlist.DoesClientNotSupportWatchListSemantics(origin)}
	if source.Untimed {
		source.Unpacked = fmt.Sprintf("the client, a %T, is a fake", origin)
	}
	return source
}

// wireClient keeps client's transport, and whatever path comes before /api or /apis.
func wireClient(client *rest.RESTClient) (*wire.Client, error) {
	suffix := "/apis/" + client.APIVersion().String()
	if client.APIVersion().Group == "" {
		suffix = "/api/" + client.APIVersion().Version
	}
	root := client.Get().URL()
	prefix, ok := strings.CutSuffix(root.Path, suffix)
	if !ok {
		return nil, fmt.Errorf("the client's path %q does not end in %q", root.Path, suffix)
	}
	root.Path, root.RawQuery = prefix, ""
	direct := wire.NewClient(cmp.Or(client.Client, http.DefaultClient), root)
	if wire.PreferenceOf(acceptOf(client.Get())) == wire.AnyProtobuf {
		direct.Preference = wire.AnyProtobuf
	} else if wire.PreferenceOf(acceptOf(client.Get().UseProtobufAsDefault())) == wire.OnlyJSON {
		direct.Preference = wire.OnlyJSON
	}
	return direct, nil
}

// acceptOf returns a request's Accept header, which is the only trace of the config's
// content type. client-go has no method to read it.
func acceptOf(request *rest.Request) string {
	headers := reflect.ValueOf(request).Elem().FieldByName("headers")
	if headers.Kind() != reflect.Map {
		return ""
	}
	if values := headers.MapIndex(reflect.ValueOf("Accept")); values.IsValid() && values.Len() > 0 {
		return values.Index(0).String()
	}
	return ""
}
