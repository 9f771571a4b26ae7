package stowtest_test

import (
	"flag"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/kubestow/kubestow/stowtest"
)

var benchPods = flag.Int("pods", 10_000, "how many pods of 8 KB the benchmark serves")

func BenchmarkList(b *testing.B) {
	server := stowtest.NewServer()
	defer server.Close()
	p := pod("")
	p.Labels = map[string]string{"app": "web", "tier": "front", "pod-template-hash": "5d4f8b7c9"}
	p.Annotations = map[string]string{"filler": strings.Repeat("x", 7700)}
	for i := range *benchPods {
		p.Name = fmt.Sprint("web-", i)
		if err := server.Put(p); err != nil {
			b.Fatal(err)
		}
	}
	loading := b.Elapsed()
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)

	config := server.Config()
	config.DisableCompression = true
	client := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient()
	for b.Loop() {
		body := must(client.Get().Resource("pods").UseProtobufAsDefault().Stream(b.Context()))
		b.SetBytes(must(io.Copy(io.Discard, body)))
		_ = body.Close()
	}
	b.ReportMetric(float64(memory.HeapAlloc)/float64(*benchPods), "heap-B/pod")
	b.ReportMetric(float64(loading.Nanoseconds())/float64(*benchPods), "put-ns/pod")
}
