//go:build linux || darwin

package sharding

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/e2e/controlplane"
)

// A fleet is some replicas in processes of their own, and what they have reported.
type fleet struct {
	*testing.T
	plane      *controlplane.ControlPlane
	kubeconfig string
	round      int

	mu    sync.Mutex
	spans map[spanID]*span
}

type process struct {
	*exec.Cmd
	wait func() error
	held []int // The fleet's lock guards it.
}

type spanID struct {
	*process
	reconcile int64
}

// A span is the time from a reconcile's first step to its last.
type span struct {
	by         *process
	key, round string
	from, to   time.Time
}

func TestThreeReplicas(t *testing.T) {
	f := newFleet(t)
	a, b, c := f.start(), f.start(), f.start()
	f.expectServed("the start", a, b, c)

	check(t, a.Process.Kill())
	f.expectServed("a kill", b, c)
	a = f.start()
	f.expectServed("its replacement", a, b, c)

	check(t, b.Process.Signal(syscall.SIGSTOP))
	f.expectServed("a pause", a, c)
	check(t, b.Process.Signal(syscall.SIGCONT))
	f.expectServed("its end", a, b, c)

	replicas := []*process{a, b, c}
	for i, old := range replicas {
		replacement := f.start()
		f.awaitEven(append(slices.Clone(replicas), replacement))
		check(t, old.Process.Signal(syscall.SIGTERM))
		check(t, old.wait())
		replicas[i] = replacement
	}
	f.expectServed("a rolling restart", replicas...)
	f.expectNoOverlap()
}

// newFleet gives the replicas the rights of the example's manifest, and to see Namespaces.
func newFleet(t *testing.T) *fleet {
	plane := controlplane.New(t, controlplane.Options{})
	apply := exec.CommandContext(t.Context(), plane.Kubectl(), "--kubeconfig", plane.Kubeconfig(), "--cache-dir", t.TempDir(),
		"apply", "--filename", "../../examples/sharded/manifest.yaml")
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("applying the manifest: %v\n%s", err, output)
	}
	_, err := plane.Grant(t.Context(), "system:serviceaccount:checksums:checksums", "", corev1.Resource("namespaces"), "list", "watch")
	check(t, err)
	token, err := plane.Client().CoreV1().ServiceAccounts("checksums").CreateToken(t.Context(), "checksums", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(t, err)
	config := rest.AnonymousClientConfig(plane.Config())
	config.BearerToken = token.Status.Token
	f := &fleet{T: t, plane: plane, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), spans: map[spanID]*span{}}
	check(t, controlplane.WriteKubeconfig(f.kubeconfig, config))
	for i := range tenants {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant(i), Labels: map[string]string{roundLabel: ""}}}
		_, err := plane.Client().CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
		check(t, err)
	}
	return f
}

func tenant(i int) string { return fmt.Sprintf("team-%02d", i) }

func (f *fleet) start() *process {
	self, err := os.Executable()
	check(f.T, err)
	p := &process{Cmd: exec.CommandContext(f.Context(), self)}
	var logged strings.Builder
	p.Env, p.Stderr = append(os.Environ(), replicaVariable+"="+f.kubeconfig), &logged
	output, err := p.StdoutPipe()
	check(f.T, err)
	check(f.T, p.Start())
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := json.NewDecoder(output); ; {
			var line report
			if lines.Decode(&line) != nil {
				return
			}
			f.record(p, line)
		}
	})
	p.wait = sync.OnceValue(func() error {
		reading.Wait()
		return p.Wait()
	})
	f.Cleanup(func() {
		if err := p.wait(); f.Failed() || strings.Contains(logged.String(), "DATA RACE") {
			f.Errorf("process %d ended with %v:\n%s", p.Process.Pid, err, &logged)
		}
	})
	return p
}

func (f *fleet) record(p *process, line report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if line.Reconcile == 0 {
		p.held = line.Held
		return
	}
	id := spanID{p, line.Reconcile}
	if f.spans[id] == nil {
		f.spans[id] = &span{by: p, key: line.Key, round: line.Round, from: line.At}
	}
	f.spans[id].to = line.At
}

func (f *fleet) awaitEven(replicas []*process) {
	f.Helper()
	eventually(f.T, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		var all []int
		for _, p := range replicas {
			if all = append(all, p.held...); len(p.held) != shardCount/len(replicas) {
				return fmt.Errorf("process %d, one of %d, holds %v", p.Process.Pid, len(replicas), p.held)
			}
		}
		if slices.Sort(all); len(slices.Compact(all)) != shardCount {
			return fmt.Errorf("the shards held are %v", all)
		}
		return nil
	})
}

// expectServed changes each ConfigMap while shards move. Once they have, each must be
// reconciled in its new state, and so must each Namespace, which did not change.
func (f *fleet) expectServed(after string, replicas ...*process) {
	f.Helper()
	began := time.Now()
	f.round++
	var configMaps []*corev1.ConfigMap
	want := map[string]string{}
	for i := range tenants {
		round := fmt.Sprint(f.round)
		configMaps = append(configMaps, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: tenant(i), Name: "settings", UID: "settings", Labels: map[string]string{roundLabel: round},
		}})
		want[tenant(i)+"/settings"], want["/"+tenant(i)] = round, ""
	}
	check(f.T, controlplane.Load(f.Context(), f.plane, slices.Values(configMaps)))
	f.awaitEven(replicas)
	even := time.Now()
	eventually(f.T, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, s := range f.spans {
			if s.to.After(even) && s.round == want[s.key] && slices.Contains(replicas, s.by) {
				delete(want, s.key)
			}
		}
		if len(want) > 0 {
			return fmt.Errorf("after %s, these were not reconciled: %v", after, want)
		}
		return nil
	})
	f.Logf("Everything was reconciled %v after %s", time.Since(began).Round(100*time.Millisecond), after)
}

func (f *fleet) expectNoOverlap() {
	f.mu.Lock()
	defer f.mu.Unlock()
	byKey, moves := map[string][]*span{}, 0
	for _, s := range f.spans {
		byKey[s.key] = append(byKey[s.key], s)
	}
	for key, spans := range byKey {
		slices.SortFunc(spans, func(a, b *span) int { return a.from.Compare(b.from) })
		for i, later := range spans[1:] {
			earlier := spans[i]
			if earlier.by != later.by {
				moves++
			}
			if earlier.to.After(later.from) {
				f.Errorf("process %d began %s at %v, and %d was at it until %v", later.by.Process.Pid, key, later.from, earlier.by.Process.Pid, earlier.to)
			}
		}
	}
	f.Logf("Checked %d reconciles, between which objects moved %d times", len(f.spans), moves)
}
