package input

import (
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow/internal/workload"
)

// Pods reads the file of JSON lines that a flag names. Without one, it generates 10,000 pods.
func Pods(file string) (pods []*corev1.Pod, _ error) {
	if file == "" {
		return slices.Collect(workload.Pods(1, 10_000)), nil
	}
	path, err := Path(file)
	if err != nil {
		return nil, err
	}
	err = EachLine(path, func(line []byte) error {
		pod := new(corev1.Pod)
		if json.Unmarshal(line, pod) != nil || pod.Kind != "Pod" {
			return errors.New("not one pod in JSON") // The decoder's error may quote the line.
		}
		pod.ResourceVersion, pods = "", append(pods, pod)
		return nil
	})
	return pods, err
}
