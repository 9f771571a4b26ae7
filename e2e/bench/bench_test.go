package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/e2e/bench/job"
	"github.com/kubestow/kubestow/e2e/bench/scenario"
	"github.com/kubestow/kubestow/e2e/bench/subjects"
	"github.com/kubestow/kubestow/e2e/bench/subjects/bare"
	"github.com/kubestow/kubestow/internal/workload"
)

// asSubject makes the test binary a subject, which spares building the real ones.
const asSubject = "KUBESTOW_BENCH_SUBJECT"

func TestMain(m *testing.M) {
	if fault := os.Getenv(asSubject); fault != "" {
		all := subjects.All()
		all[job.ClientGoFieldsString] = bare.Pods
		all[job.Native] = withFault(all[job.Native], fault)
		scenario.Main(all)
	}
	m.Run()
}

func withFault(subject scenario.Subject, fault string) scenario.Subject {
	return func(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
		cache, err := subject(ctx, setup)
		if err != nil {
			return nil, err
		}
		switch get := cache.Get; fault {
		case "miscounts":
			cache.Len = func() (int, error) { return 9, nil }
		case "loses labels":
			cache.Get = func(key types.NamespacedName) (metav1.Object, error) {
				object, err := get(key)
				object.SetLabels(nil)
				return object, err
			}
		}
		return cache, nil
	}
}

func bench(t *testing.T, fault string, args ...string) (o options, table string, err error) {
	t.Setenv(asSubject, fault)
	t.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	o, err = parseOptions(append([]string{"-rounds=1"}, args...), io.Discard)
	if err != nil {
		return o, "", err
	}
	if o.subjectBinary, err = os.Executable(); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = run(t.Context(), o, &out, io.Discard)
	return o, out.String(), err
}

func TestEveryRowIsMeasuredSavedAndDrawn(t *testing.T) {
	saved, chart := filepath.Join(t.TempDir(), "results.json"), filepath.Join(t.TempDir(), "chart.svg")
	o, table, err := bench(t, "none", "-stowtest", "-pods=10", "-kinds=3", "-scale-stowtest=10,11", "-peer-limit=10",
		"-read-time=0", "-resync=1s", "-json", saved)
	if err != nil {
		t.Fatal(err)
	}
	rest := table
	for _, row := range allRows(o) {
		var found bool
		if _, rest, found = strings.Cut(rest, "| "+row.label+" "); !found {
			t.Fatalf("no row %q of group %q in:\n%s", row.label, row.group, table)
		}
	}

	if _, again, err := bench(t, "none", "-from", saved, "-chart", chart); err != nil || again != table {
		t.Fatalf("the saved results gave %v and another table:\n%s", err, again)
	}
	svg, err := os.ReadFile(chart)
	if err != nil {
		t.Fatal(err)
	}
	var drawing struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(svg, &drawing); err != nil || !slices.Contains(drawing.Texts, "Memory once synced") {
		t.Errorf("the chart gave %v and has the texts %q", err, drawing.Texts)
	}
}

func TestFileOnARealControlPlane(t *testing.T) {
	var content bytes.Buffer
	zipped := gzip.NewWriter(&content)
	for pod := range workload.Pods(2, 12) {
		pod.APIVersion, pod.Kind = "v1", "Pod"
		if err := json.NewEncoder(zipped).Encode(pod); err != nil {
			t.Fatal(err)
		}
	}
	if err := zipped.Close(); err != nil {
		t.Fatal(err)
	}
	_, table, err := bench(t, "none", "-file", write(t, content.String()), "-only", "^core: Peak of a relist")
	if err != nil || !strings.HasPrefix(table, "12 objects from objects.jsonl on a real control plane") || !strings.Contains(table, "| Peak of a relist") {
		t.Errorf("got %v and:\n%s", err, table)
	}
}

func TestAWrongCacheGetsNoRow(t *testing.T) {
	for fault, want := range map[string]string{"miscounts": "holds 9 objects, not 10", "loses labels": "differs from the server's"} {
		_, table, err := bench(t, fault, "-stowtest", "-pods=10", "-only", "^core: Memory")
		if err == nil || !strings.Contains(err.Error(), want) || table != "" {
			t.Errorf("a cache that %s gave %v and %q, want only the error %q", fault, err, table, want)
		}
	}
}

func TestBadInput(t *testing.T) {
	pod := `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"a","name":"a"}}` + "\n"
	mixed := strings.Repeat(pod, 10) + strings.Replace(pod, "Pod", "Secret", 1)
	for want, args := range map[string][]string{
		"-pods must be":                        {"-pods=0"},
		"-rounds must be":                      {"-rounds=0"},
		"want numbers of pods":                 {"-scale=many"},
		"no row matches":                       {"-only=nothing like this"},
		"has no objects":                       {"-file", write(t, "\n")},
		"objects.jsonl:2: not one JSON object": {"-file", write(t, "\n{")},
		"objects.jsonl:11: a Secret, but":      {"-file", write(t, mixed), "-stowtest", "-only=^core: Memory"},
	} {
		if _, _, err := bench(t, "none", args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", args, err, want)
		}
	}
}

func TestRatiosAndVerdicts(t *testing.T) {
	for _, c := range []struct {
		peer, ours []float64
		bar        bar
		want       string
	}{
		{[]float64{1, 900, 40}, []float64{2}, less(20), "20.0× less, 20× less, met"},
		{[]float64{38, 40}, []float64{2}, less(20), "19.5× less, 20× less, **missed**"},
		{[]float64{1}, []float64{2}, less(2).aim(), "2.00× as much, aim: 2× less, missed"},
		{[]float64{2}, []float64{3}, atMost(1.5), "1.50× as much, at most 1.5×, met"},
		{[]float64{2}, []float64{4}, atMost(1.5), "2.00× as much, at most 1.5×, **missed**"},
		{[]float64{1}, []float64{0.06}, below(0.05), "16.7× less, at most 5.00%, **missed**"},
		{nil, []float64{1}, bar{}, ", , "},
	} {
		r := result{Of: job.CoreShare, Peer: cell{Rounds: c.peer}, Ours: cell{Rounds: c.ours}, Bar: c.bar}
		if got := r.ratio() + ", " + r.barText() + ", " + r.verdict(); got != c.want {
			t.Errorf("%v against %v gave %q, want %q", c.ours, c.peer, got, c.want)
		}
	}
}

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "objects.jsonl")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
