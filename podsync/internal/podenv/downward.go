package podenv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func fieldValue(pod *corev1.Pod, path string) (string, error) {
	switch path {
	case "metadata.name":
		return pod.Name, nil
	case "metadata.namespace":
		return pod.Namespace, nil
	case "metadata.uid":
		return string(pod.UID), nil
	case "spec.nodeName":
		return pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName, nil
	case "status.hostIP":
		return pod.Status.HostIP, nil
	case "status.podIP":
		return pod.Status.PodIP, nil
	case "status.hostIPs":
		return joinIPs(pod.Status.HostIPs), nil
	case "status.podIPs":
		return joinIPs(pod.Status.PodIPs), nil
	}
	field, subscript, _ := strings.Cut(path, "['")
	switch key, closed := strings.CutSuffix(subscript, "']"); {
	case closed && field == "metadata.labels":
		return pod.Labels[key], nil
	case closed && field == "metadata.annotations":
		return pod.Annotations[key], nil
	}
	return "", fmt.Errorf("the field %q is not supported", path)
}

func joinIPs[T corev1.HostIP | corev1.PodIP](addresses []T) string {
	ips := make([]string, len(addresses))
	for i, address := range addresses {
		ips[i] = corev1.PodIP(address).IP
	}
	return strings.Join(ips, ",")
}

// resourceValue returns a request or a limit in units of the divisor, rounded up.
func resourceValue(pod *corev1.Pod, c *corev1.Container, ref *corev1.ResourceFieldSelector, allocatable corev1.ResourceList) (string, error) {
	if ref.ContainerName != "" {
		all := containers(pod)
		i := slices.IndexFunc(all, func(c *corev1.Container) bool { return c.Name == ref.ContainerName })
		if i < 0 {
			return "", fmt.Errorf("the pod has no container %q", ref.ContainerName)
		}
		c = all[i]
	}
	list, suffix, _ := strings.Cut(ref.Resource, ".")
	name := corev1.ResourceName(suffix)
	var amount resource.Quantity
	switch list {
	case "requests":
		amount = c.Resources.Requests[name]
	case "limits":
		amount = c.Resources.Limits[name]
		if amount.IsZero() && pod.Spec.Resources != nil {
			amount = pod.Spec.Resources.Limits[name]
		}
		if amount.IsZero() {
			amount = allocatable[name]
		}
	default:
		return "", fmt.Errorf("the resource %q is not supported", ref.Resource)
	}

	divisor := ref.Divisor
	if divisor.Sign() <= 0 {
		divisor = *resource.NewQuantity(1, resource.DecimalSI)
	}
	value, unit := amount.Value(), divisor.Value()
	if name == corev1.ResourceCPU {
		value, unit = amount.MilliValue(), divisor.MilliValue()
	}
	return strconv.FormatInt((value+unit-1)/unit, 10), nil
}
