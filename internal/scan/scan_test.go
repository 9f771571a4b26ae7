package scan_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/workload"
)

// end feeds data to a Value in steps of this size.
func end(data []byte, step int) (int, error) {
	var value scan.Value
	for size := min(step, len(data)); ; size = min(size+step, len(data)) {
		if n, err := value.End(data[:size]); n > 0 || err != nil || size == len(data) {
			return n, err
		}
	}
}

func FuzzValueAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e3,true,false,null,"\u00e9\n\\"],"b":{}}`, ` [ ] `, `{"a" : 1 , "b" : [ {} ] }`, `0`, `-0.0E+1`,
		`{"a":1,}`, `[1,]`, `[,1]`, `{"a"}`, `{"a":}`, `{1:2}`, `[}`, `{]`, `]`, `01`, `1.`, `-`, `1e`, `.5`, `+1`, `1e999`, `1.e1`,
		`"\x"`, `"\u12g4"`, "\"a\nb\"", `tru`, `nul1`, `{"a":1 "b":2}`, `["a":1]`, `"a long string without any escapes in it"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = append(bytes.TrimRight(data, " \t\r\n"), ' ') // A number ends only at what follows it.
		if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > 10_000 {
			return
		}
		var decoded any
		valid := json.Unmarshal(data, &decoded) == nil
		for _, step := range []int{1, 3, len(data)} {
			if n, err := end(data, step); (err == nil && n > 0 && n == len(data)-1) != valid {
				t.Fatalf("End(%q) in steps of %d = %d, %v, but valid = %v", data, step, n, err, valid)
			}
		}
	})
}

func TestValueRefusesDeepNesting(t *testing.T) {
	if _, err := end([]byte(strings.Repeat("[", scan.MaxDepth+1)), 1<<20); !errors.Is(err, scan.ErrJSON) {
		t.Errorf("got %v, want ErrJSON", err)
	}
}

func describe(h *scan.Header) string {
	return fmt.Sprintf("%q %q %q %q %q %q", h.Namespace, h.Name, h.UID, h.Version, h.Labels, h.Owners)
}

func TestHeaderEqualsTheDecodedMetadata(t *testing.T) {
	for pod := range workload.Pods(1, 30) {
		pod.ResourceVersion = "17"
		pod.Labels["quoted"] = `"é<\`
		pod.OwnerReferences = append(pod.OwnerReferences, metav1.OwnerReference{UID: "second"})
		var want, got scan.Header
		want.SetFrom(pod)
		protobuf, _ := pod.Marshal()
		compact, _ := json.Marshal(pod)
		indented, _ := json.MarshalIndent(pod, "", "\t")
		for _, raw := range [][]byte{protobuf, compact, indented} {
			if err := got.Read(raw); err != nil || describe(&got) != describe(&want) {
				t.Fatalf("got %s, %v\nwant %s", describe(&got), err, describe(&want))
			}
			if uid := scan.UID(raw); string(uid) != string(pod.UID) {
				t.Fatalf("UID = %q, want %q", uid, pod.UID)
			}
		}
	}
}

func FuzzHeader(f *testing.F) {
	object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Name: "a", Namespace: "b", UID: "c", Labels: map[string]string{"d": "e"}, OwnerReferences: []metav1.OwnerReference{{UID: "f"}},
	}}
	protobuf, _ := object.Marshal()
	text, _ := json.Marshal(object)
	f.Add(protobuf)
	f.Add(text)
	f.Add([]byte(`{"metadata":{"name":"`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		var header scan.Header
		var decoded metav1.PartialObjectMetadata
		if header.Read(raw) != nil || scan.IsJSON(raw) || decoded.Unmarshal(raw) != nil {
			return
		}
		if string(header.Name) != decoded.Name || string(header.Namespace) != decoded.Namespace || string(header.UID) != string(decoded.UID) {
			t.Errorf("got %s, want %+v", describe(&header), decoded.ObjectMeta)
		}
	})
}
