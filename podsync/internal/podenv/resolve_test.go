package podenv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubestow/kubestow/health"
)

func TestExpand(t *testing.T) {
	env := map[string]string{"A": "1", "REF": "$(A)", "EMPTY": ""}
	for text, want := range map[string]string{
		"": "", "$": "$", "a$": "a$", "$A": "$A", "${A}": "${A}", "$()": "$()", "$(A": "$(A", "$(A$$": "$(A$",
		"$(A)-$(A)": "1-1", "<$(EMPTY)>": "<>", "$(B)": "$(B)", "$(REF)": "$(A)", "$($(A))": "$($(A))",
		"$$": "$", "$$(A)": "$(A)", "$$$(A)": "$1", "$$$$(A)": "$$(A)", "é$(A))": "é1)",
	} {
		if got := expand(text, env); got != want {
			t.Errorf("expand(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestResolve(t *testing.T) {
	for container, want := range map[string]string{
		`{envFrom: [{configMapRef: {name: app}}, {secretRef: {name: app}, prefix: S_}]}`: "A=1 B=$(A) S_A=hidden secrets=[hidden]",
		`{envFrom: [{configMapRef: {name: app}}, {secretRef: {name: app}}]}`:             "A=hidden B=$(A) secrets=[hidden]",
		`{envFrom: [{configMapRef: {name: app}}], env: [{name: A, value: "$(A)2"}]}`:     "A=12 B=$(A)",
		`{env: [{name: A, value: "$(B)"}, {name: B, value: b}, {name: C}]}`:              "A=$(B) B=b C=",
		`{env: [{name: A, value: a}], command: ["$(A)"], args: ["$$(A)", "-$(A)"]}`:      "A=a a $(A) -a",

		`{envFrom: [{configMapRef: {name: none, optional: true}}]}`:                                               "",
		`{envFrom: [{configMapRef: {name: none}}]}`:                                                               `container "c": ConfigMap "shop/none" not found`,
		`{envFrom: [{secretRef: {name: garbled, optional: true}}]}`:                                               `container "c": Secret "shop/garbled" cannot be decoded`,
		`{env: [{name: V, valueFrom: {secretKeyRef: {name: app, key: A}}}]}`:                                      "V=hidden secrets=[hidden]",
		`{env: [{name: V, valueFrom: {configMapKeyRef: {name: app, key: B}}}]}`:                                   "V=$(A)",
		`{env: [{name: V, value: v}, {name: V, valueFrom: {secretKeyRef: {name: app, key: Z, optional: true}}}]}`: "V=v",
		`{env: [{name: V, valueFrom: {secretKeyRef: {name: none, key: A, optional: true}}}]}`:                     "",
		`{env: [{name: V, valueFrom: {secretKeyRef: {name: app, key: Z}}}]}`:                                      `container "c", variable "V": Secret "shop/app" has no key "Z"`,

		`{env: [{name: V, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}`:               "V=web",
		`{env: [{name: V, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]}`:          "V=shop",
		`{env: [{name: V, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}]}`:                "V=7",
		`{env: [{name: V, valueFrom: {fieldRef: {fieldPath: "metadata.labels['a/b']"}}}]}`:    "V=label",
		`{env: [{name: V, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['x']"}}}]}`: "V=",
		`{env: [{name: V, valueFrom: {fieldRef: {fieldPath: spec.priority}}}]}`:               `container "c", variable "V": the field "spec.priority" is not supported`,
		`{env: [{name: V, valueFrom: {fileKeyRef: {key: A}}}]}`:                               `container "c", variable "V": this kind of valueFrom is not supported`,

		`{resources: {requests: {cpu: 1100m}}, env: [{name: V, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}]}`:         "V=2",
		`{resources: {limits: {cpu: 250m}}, env: [{name: V, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}]}`: "V=250",
		`{env: [{name: V, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}]}`:                               "V=1024",
		`{env: [{name: V, valueFrom: {resourceFieldRef: {resource: requests.memory, containerName: c}}}]}`:                         "V=0",
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "7", Labels: map[string]string{"a/b": "label"}}}
		pod.Spec.InitContainers = []corev1.Container{{Name: "c"}}
		if err := yaml.UnmarshalStrict([]byte(container), &pod.Spec.InitContainers[0]); err != nil {
			t.Fatal(err)
		}
		if got := describe(t, pod); got != want {
			t.Errorf("%s\n got %s\nwant %s", container, got, want)
		}
	}
}

func describe(t *testing.T, pod *corev1.Pod) string {
	announced := References(pod)
	read := func(ref Reference) (map[string]string, error) {
		switch {
		case !slices.Contains(announced, ref):
			t.Errorf("%s was read, and is not among the references", ref)
		case ref.Name == "garbled":
			return nil, &health.Error{Cause: health.Unreadable, Err: errors.New(`unexpected "hidden"`)}
		case ref.Name == "app" && ref.Kind == Secret:
			return map[string]string{"A": "hidden"}, nil
		case ref.Name == "app":
			return map[string]string{"A": "1", "B": "$(A)"}, nil
		}
		return nil, apierrors.NewNotFound(corev1.Resource("objects"), ref.Name)
	}
	secrets, err := Resolve(pod, read, corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")})
	if err != nil {
		return err.Error()
	}
	c := pod.Spec.InitContainers[0]
	var words []string
	for _, variable := range c.Env {
		words = append(words, variable.Name+"="+variable.Value)
	}
	words = slices.Concat(words, c.Command, c.Args)
	if len(secrets) > 0 {
		words = append(words, fmt.Sprint("secrets=", secrets))
	}
	return strings.Join(words, " ")
}
