package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	upstream "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/internal/usage"
)

// The libraries that a mirror can use.
const clientGo, kubestow = "client-go", "kubestow"

const catchUpTimeout = time.Minute

// costs are what a mirror reports: first once synced, and then in full.
type costs struct {
	SyncTime, SyncCPU, ChurnCPU time.Duration
	Memory, MemoryAfter, Peak   int64
	Contents                    contents
}

// Mirror is the demo's child process. It is the same program for either library,
// but for the factory's constructor.
//
// It reports to out once synced, and again when it has reached the version that
// it reads from in. The end of in stops it at any time, so it never outlives its
// parent. Unless debugPort is zero, kubestow's mirror serves its debug page there.
func Mirror(library, url string, debugPort int, in io.Reader, out io.Writer) error {
	newFactory, ok := map[string]func(kubernetes.Interface, time.Duration) upstream.SharedInformerFactory{
		clientGo: upstream.NewSharedInformerFactory,
		kubestow: informers.NewSharedInformerFactory,
	}[library]
	if !ok {
		return fmt.Errorf("unknown library %q", library)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	finish := make(chan version, 1)
	go func() {
		var last version
		if json.NewDecoder(in).Decode(&last) == nil {
			finish <- last
			_, _ = io.Copy(io.Discard, in)
		}
		cancel(errors.New("the demo has ended"))
	}()

	meter, err := usage.Start()
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(&rest.Config{Host: url})
	if err != nil {
		return err
	}
	factory := newFactory(client, 0)
	pods := factory.Core().V1().Pods()
	synced := pods.Informer().HasSyncedChecker().Done()
	if cache, ok := factory.(health.Reporter); ok && debugPort != 0 {
		stop, err := serveDebugPage(debugPort, cache)
		if err != nil {
			return err
		}
		defer stop() //nolint:errcheck // The process is ending.
	}
	factory.Start(ctx.Done())
	select {
	case <-synced:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c := costs{SyncTime: meter.Elapsed(), SyncCPU: meter.CPU()}
	c.Memory = meter.Heap()
	if err := json.NewEncoder(out).Encode(c); err != nil {
		return err
	}

	beforeChurn := meter.CPU()
	select {
	case last := <-finish:
		if err := catchUp(ctx, pods.Lister(), last); err != nil {
			return err
		}
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c.ChurnCPU = meter.CPU() - beforeChurn
	if c.Peak, err = meter.PeakRSS(); err != nil {
		return err
	}
	c.MemoryAfter = meter.Heap()
	if c.Contents, err = contentsOf(pods.Lister()); err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(c)
}

func catchUp(ctx context.Context, lister listers.PodLister, last version) error {
	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, catchUpTimeout, true, func(context.Context) (bool, error) {
		pod, err := lister.Pods(last.Key.Namespace).Get(last.Key.Name)
		return err == nil && pod.ResourceVersion == last.ResourceVersion, nil
	})
	if err != nil {
		return fmt.Errorf("the last change never arrived: %w", err)
	}
	return nil
}

func contentsOf(lister listers.PodLister) (sum contents, _ error) {
	pods, err := lister.List(labels.Everything())
	for _, pod := range pods {
		err = errors.Join(err, sum.add(pod))
	}
	return sum, err
}
