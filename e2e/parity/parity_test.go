package parity

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/stowtest"
)

// server is either of the two under comparison.
type server struct {
	name          string
	config        *rest.Config
	install       func(context.Context, stowtest.CustomKind) error
	uninstall     func(context.Context, stowtest.CustomKind) error
	expireHistory func(context.Context) error
	// forbidden returns a config whose user, "stowtest", has no rights in a namespace.
	forbidden func(namespace string) *rest.Config
}

var widgetKind = stowtest.CustomKind{Group: "example.com", Version: "v1", Kind: "Widget", Plural: "widgets", StatusSubresource: true}

func realServer(t *testing.T) server {
	cp := controlplane.New(t, controlplane.Options{})
	return server{
		name:   "kube-apiserver",
		config: cp.Config(),
		install: func(ctx context.Context, k stowtest.CustomKind) error {
			return cp.InstallCRD(ctx, controlplane.NewCRD(k.GroupVersionKind(), k.Plural))
		},
		uninstall: func(ctx context.Context, k stowtest.CustomKind) error {
			return cp.RemoveCRD(ctx, controlplane.NewCRD(k.GroupVersionKind(), k.Plural))
		},
		expireHistory: cp.Compact,
		forbidden:     func(string) *rest.Config { return cp.UserConfig("stowtest") },
	}
}

func fakeServer(t *testing.T) server {
	s := stowtest.NewServer()
	t.Cleanup(s.Close)
	return server{
		name:          "stowtest",
		config:        s.Config(),
		install:       func(_ context.Context, k stowtest.CustomKind) error { return s.Install(k) },
		uninstall:     func(_ context.Context, k stowtest.CustomKind) error { return s.Uninstall(k) },
		expireHistory: func(context.Context) error { s.ExpireHistory(); return nil },
		forbidden: func(namespace string) *rest.Config {
			s.Inject(stowtest.Match{Namespace: namespace}, stowtest.Status(http.StatusForbidden))
			return s.Config()
		},
	}
}

func TestParity(t *testing.T) {
	genuine, fake := realServer(t), fakeServer(t)
	for _, s := range []server{genuine, fake} {
		if err := s.install(t.Context(), widgetKind); err != nil {
			t.Fatal(err)
		}
	}
	compare := func(name string, scenario func(*session)) {
		t.Run(name, func(t *testing.T) {
			want, got := play(t, genuine, name, scenario), play(t, fake, name, scenario)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("transcripts differ (-%s +%s):\n%s", genuine.name, fake.name, diff)
			} else if testing.Verbose() {
				t.Log("\n" + strings.Join(want, "\n"))
			}
		})
	}

	// These mostly wait, so they run together whatever -parallel says.
	var running sync.WaitGroup
	for name, scenario := range map[string]func(*session){
		"encodings":        encodings,
		"compression":      compression,
		"paging":           paging,
		"selectors":        selectors,
		"versions":         versions,
		"discovery":        discovery,
		"errors":           refusals,
		"watch-framing":    watchFraming,
		"watch-selectors":  watchSelectors,
		"streaming-lists":  streamingLists,
		"bookmarks":        bookmarks,
		"future-watch":     futureWatch,
		"writes":           writes,
		"patches":          patches,
		"status":           statusAndGeneration,
		"deletes":          deletes,
		"pod-deletes":      podDeletes,
		"custom-lifecycle": customLifecycle,
	} {
		running.Go(func() { compare(name, scenario) })
	}
	running.Wait()

	// This restarts the real server.
	compare("expiry", expiry)
}
