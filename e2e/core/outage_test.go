package core

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/health"
)

// heldTime is how long a request must be held for a cache to doubt what it reaches.
const heldTime = 6 * time.Second

// An outage has three mirrors of one namespace. Only the first sees the server unreachable.
// The second makes no request while it is down, as if its process were paused. The third
// has listed, and its first watch is held until the server is back, as a proxy may do.
type outage struct {
	plane               *controlplane.ControlPlane
	namespace           string
	awake, paused, held *kubestow.Mirror[corev1.ConfigMap]
	journals            map[*kubestow.Mirror[corev1.ConfigMap]]*journal
	begun, ended        chan struct{}
	earliestEnd         <-chan time.Time
}

func newOutage(t *testing.T, plane *controlplane.ControlPlane, namespace string) *outage {
	o := &outage{
		plane: plane, namespace: namespace, journals: map[*kubestow.Mirror[corev1.ConfigMap]]*journal{},
		begun: make(chan struct{}), ended: make(chan struct{}),
	}
	mirror := func(config *rest.Config) *kubestow.Mirror[corev1.ConfigMap] {
		m := watch[corev1.ConfigMap](t, newCache(t, config), kubestow.InNamespace(namespace))
		o.journals[m] = subscribe(t, m)
		return m
	}
	opened, asked := make(chan struct{}), make(chan struct{})
	onOpened, onAsked := sync.OnceFunc(func() { close(opened) }), sync.OnceFunc(func() { close(asked) })
	o.awake = mirror(plane.Config())
	o.paused = mirror(intercept(plane.Config(), func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		select {
		case <-o.begun:
			o.waitOut(r)
		default:
		}
		if r.URL.Query().Has("watch") {
			defer onOpened()
		}
		return next.RoundTrip(r)
	}))
	o.held = mirror(intercept(plane.Config(), func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.URL.Query().Has("watch") {
			onAsked()
			o.waitOut(r)
		}
		return next.RoundTrip(r)
	}))
	<-opened
	<-asked
	o.earliestEnd = time.After(heldTime)
	return o
}

func (o *outage) waitOut(r *http.Request) {
	select {
	case <-o.ended:
	case <-r.Context().Done():
	}
}

func (o *outage) begin(t *testing.T) {
	close(o.begun)
	o.plane.KillAPIServer()
	eventually(t, healingTime, func() error { return hasCause(o.awake.Status().LastError, health.Unreachable) })
}

func (o *outage) end(t *testing.T) {
	check(t, o.plane.StartAPIServer(t.Context()))
	<-o.earliestEnd
	close(o.ended)
}

// expect waits until a mirror has reported just these changes, and equals the server.
func (o *outage) expect(t *testing.T, mirror *kubestow.Mirror[corev1.ConfigMap], changes ...string) {
	t.Helper()
	o.journals[mirror].expect(t, restoreTime, changes...)
	want, err := items[corev1.ConfigMap](o.plane.Client().CoreV1().ConfigMaps(o.namespace).List(t.Context(), metav1.ListOptions{}))
	check(t, err)
	got, err := held(t, mirror)
	check(t, err)
	check(t, equal(want, got))
	eventually(t, healingTime, func() error { return equal(health.Current, mirror.Status().State) })
}

func wantRelist(t *testing.T, mirror *kubestow.Mirror[corev1.ConfigMap], cause health.RelistCause) {
	t.Helper()
	eventually(t, healingTime, func() error {
		if relists := mirror.Status().Relists; relists[cause] == 0 {
			return fmt.Errorf("the relists are %v, and none is for the cause %s", relists, cause)
		}
		return nil
	})
}

func TestOutages(t *testing.T) {
	t.Parallel()
	plane := controlplane.New(t, controlplane.Options{})
	t.Run("KillAndCompact", func(t *testing.T) { testKillAndCompact(t, plane) })
	t.Run("RestoreToOlderVersion", func(t *testing.T) { testRestoreToOlderVersion(t, plane) })
	t.Run("RestoreWithReusedVersions", func(t *testing.T) { testRestoreWithReusedVersions(t, plane) })
}

func testKillAndCompact(t *testing.T, plane *controlplane.ControlPlane) {
	const ns = "kill"
	load(t, plane, configMap(ns, "changed", "1"), configMap(ns, "deleted", "1"), configMap(ns, "recreated", "1"), configMap(ns, "same", "1"))
	o := newOutage(t, plane, ns)
	o.begin(t)

	check(t, holdsKeys(t, o.awake, "kill/changed", "kill/deleted", "kill/recreated", "kill/same"))
	check(t, equal(health.Stale, o.awake.Status().State))
	_, err := o.awake.Snapshot(t.Context(), kubestow.UpToDate())
	check(t, hasCause(err, health.Unreachable))
	_, err = kubestow.Watch[corev1.Secret](t.Context(), newCache(t, plane.Config()))
	check(t, hasCause(err, health.Unreachable))

	successor := configMap(ns, "recreated", "2")
	successor.UID = "successor"
	load(t, plane, configMap(ns, "added", "1"), configMap(ns, "changed", "2"), successor)
	check(t, controlplane.Delete(t.Context(), plane, slices.Values([]*corev1.ConfigMap{configMap(ns, "deleted", "")})))
	check(t, plane.Compact(t.Context()))
	o.end(t)
	for mirror := range o.journals {
		o.expect(t, mirror, "Added kill/added", "Updated kill/changed", "Deleted kill/deleted", "Deleted kill/recreated", "Added kill/recreated")
	}
	wantRelist(t, o.paused, health.RelistExpired)
}

// pad uses up revisions, many more than the API server does by itself.
func pad(t *testing.T, plane *controlplane.ControlPlane, revisions int) {
	padding := make([]*corev1.ConfigMap, revisions)
	for i := range padding {
		padding[i] = configMap("padding", "padding", fmt.Sprint(i))
	}
	load(t, plane, padding...)
}

func testRestoreToOlderVersion(t *testing.T, plane *controlplane.ControlPlane) {
	const ns = "older"
	load(t, plane, configMap(ns, "changed", "1"), configMap(ns, "same", "1"))
	backup, err := plane.BackUpEtcd(t.Context())
	check(t, err)
	pad(t, plane, 200)
	load(t, plane, configMap(ns, "changed", "2"), configMap(ns, "lost", "1"))
	o := newOutage(t, plane, ns)
	o.begin(t)
	check(t, plane.RestoreEtcd(t.Context(), backup))
	o.end(t)
	for mirror := range o.journals {
		o.expect(t, mirror, "Updated older/changed", "Deleted older/lost")
	}
	wantRelist(t, o.paused, health.RelistRewound)
	wantRelist(t, o.held, health.RelistRewound)
}

func testRestoreWithReusedVersions(t *testing.T, plane *controlplane.ControlPlane) {
	const ns = "reused"
	ctx := t.Context()
	load(t, plane, configMap(ns, "changed", "1"), configMap(ns, "same", "1"))
	backup, err := plane.BackUpEtcd(ctx)
	check(t, err)
	pad(t, plane, 20)
	load(t, plane, configMap(ns, "changed", "2"))
	load(t, plane, configMap(ns, "lost", "1"))
	o := newOutage(t, plane, ns)
	before, err := held(t, o.awake)
	check(t, err)
	version := before["reused/changed"].ResourceVersion

	o.begin(t)
	check(t, plane.RestoreEtcd(ctx, backup))
	for { // Give other content the very same version.
		revision, err := plane.Revision(ctx)
		check(t, err)
		if fmt.Sprint(revision+1) == version {
			break
		}
		pad(t, plane, 1)
	}
	load(t, plane, configMap(ns, "changed", "3"))
	pad(t, plane, 100)
	o.end(t)
	o.expect(t, o.awake, "Updated reused/changed", "Deleted reused/lost")
	after, err := held(t, o.awake)
	check(t, err)
	check(t, equal(version, after["reused/changed"].ResourceVersion))
}
