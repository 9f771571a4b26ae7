package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/stowtest"
)

const folders, killsEach = 8, 25

func TestWatchLosesNothingToKill9(t *testing.T) {
	t.Parallel()
	server, kubeconfig := newFakeServer(t)
	kubestow(t, "measure", "configmaps", "--kubeconfig", kubeconfig).succeed(t) // Fills the cache of discovery.
	var (
		group   sync.WaitGroup
		midSave atomic.Int64
	)
	for folder := range uint64(folders) {
		group.Go(func() { // Parallel subtests would be held to the number of processors.
			t.Run(fmt.Sprint("folder ", folder), func(t *testing.T) {
				v := &victim{
					t: t, server: server, kubeconfig: kubeconfig, namespace: fmt.Sprint("n", folder), dir: t.TempDir(),
					random: rand.New(rand.NewPCG(folder, 0)), truth: map[string]string{}, told: map[string]string{},
				}
				for range killsEach {
					if v.runAndKill() {
						midSave.Add(1)
					}
				}
				v.run(v.awaitTruth)
			})
		})
	}
	group.Wait()
	if t.Logf("%d kills came in the middle of a save", midSave.Load()); midSave.Load() == 0 {
		t.Error("want at least one")
	}
}

// A victim is a watch of one namespace, and a reader that applies all that it prints.
type victim struct {
	t                          *testing.T
	server                     *stowtest.Server
	kubeconfig, namespace, dir string
	random                     *rand.Rand

	writes      int
	truth, told map[string]string // Values by name.
	process     *process
	consumed    int  // The bytes of its output that have been applied.
	warm        bool // Whether an earlier process has printed, and so had saved.
}

// runAndKill reports whether the kill came in the middle of a save.
func (v *victim) runAndKill() bool {
	pause := func(limit time.Duration) { time.Sleep(time.Duration(v.random.Int64N(int64(limit)))) }
	switch v.random.IntN(4) {
	case 0: // As it starts, loads or catches up.
		v.run(func() { pause(time.Second) })
	case 1:
		v.run(func() {
			for deadline := time.Now().Add(3 * time.Second); !v.isSaving() && time.Now().Before(deadline); {
				time.Sleep(200 * time.Microsecond)
			}
		})
	case 2: // As it prints what it has missed.
		v.run(func() { eventually(func() bool { return v.process.stdout.String() != "" }) })
	default: // Among live changes, sometimes past a periodic save.
		v.run(func() {
			v.awaitTruth()
			for range v.random.IntN(60) {
				v.change()
				pause(80 * time.Millisecond)
			}
		})
	}
	return v.isSaving()
}

func (v *victim) isSaving() bool {
	partial, _ := filepath.Glob(filepath.Join(v.dir, "*.partial"))
	return len(partial) > 0
}

func (v *victim) run(untilTheKill func()) {
	for range 20 {
		v.change()
	}
	v.set("always")
	v.process, v.consumed = kubestow(v.t, "watch", "configmaps", "-o", "json", "-n", v.namespace, "--kubeconfig", v.kubeconfig, "--state-dir", v.dir).start(v.t), 0
	untilTheKill()
	must(v.t, v.process.Process.Kill())
	if err := v.process.Wait(); v.process.ProcessState.Exited() || v.process.stderr.String() != "" {
		v.t.Fatalf("got %v and %s", err, &v.process.stderr)
	}
	v.apply()
	v.warm = v.warm || v.consumed > 0
}

func (v *victim) object(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: name}, Data: map[string]string{"key": v.truth[name]}}
}

func (v *victim) set(name string) {
	v.writes++
	v.truth[name] = strconv.Itoa(v.writes)
	must(v.t, v.server.Put(v.object(name)))
}

func (v *victim) change() {
	name := fmt.Sprint("c", v.random.IntN(100))
	if _, exists := v.truth[name]; exists && v.random.IntN(3) == 0 {
		must(v.t, v.server.Delete(v.object(name)))
		delete(v.truth, name)
	} else {
		v.set(name)
	}
}

func (v *victim) awaitTruth() {
	if !eventually(func() bool { v.apply(); return maps.Equal(v.told, v.truth) }) {
		v.t.Fatalf("the output adds up to\n%v\nand the server has\n%v\n%s", v.told, v.truth, &v.process.stderr)
	}
}

func (v *victim) apply() {
	text := v.process.stdout.String()[v.consumed:]
	text = text[:strings.LastIndexByte(text, '\n')+1]
	for line := range strings.Lines(text) {
		var event struct {
			Type    string
			Initial bool
			Object  corev1.ConfigMap
		}
		must(v.t, json.Unmarshal([]byte(line), &event))
		if event.Initial && v.warm {
			v.t.Fatalf("it started cold after a kill: %s", line)
		}
		if v.told[event.Object.Name] = event.Object.Data["key"]; event.Type == "DELETED" {
			delete(v.told, event.Object.Name)
		}
	}
	v.consumed += len(text)
}
