package workload

import (
	"fmt"
	"iter"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A host is what other objects know of a node.
type host struct{ name, ip, zone string }

func hostOf(seed uint64, index int) host {
	r := newRandom(seed, "host", index)
	zone := "north-1" + pick(r, "a", "b", "c")
	return host{
		name: fmt.Sprintf("worker-%d-%s.%s.localhost", index, r.hex(10), zone),
		ip:   fmt.Sprintf("127.%d.%d.%d", 1+index/250/256%63, index/250%256, 2+index%250),
		zone: zone,
	}
}

// Nodes yields count ready nodes. A larger count adds nodes and leaves the
// earlier ones as they were.
func Nodes(seed uint64, count int) iter.Seq[*corev1.Node] {
	return generate(seed, "node", count, func(r random, index int) *corev1.Node {
		h, created, cores := hostOf(seed, index), r.moment(), pick(r, 8, 16, 32)
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{
				Name:              h.name,
				UID:               r.uid(),
				CreationTimestamp: metav1.NewTime(created),
				Labels: map[string]string{
					corev1.LabelHostname:           h.name,
					corev1.LabelOSStable:           "linux",
					corev1.LabelArchStable:         "amd64",
					corev1.LabelInstanceTypeStable: fmt.Sprint("general-", cores),
					corev1.LabelTopologyRegion:     "north-1",
					corev1.LabelTopologyZone:       h.zone,
				},
				Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
			},
			Spec: corev1.NodeSpec{ProviderID: "example:///" + h.zone + "/" + r.hex(17)},
			Status: corev1.NodeStatus{
				Capacity:    nodeResources(cores*1000, cores*4096),
				Allocatable: nodeResources(cores*1000-200, cores*4096-1500),
				Conditions:  r.nodeConditions(metav1.NewTime(created)),
				Addresses:   []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: h.ip}},
				Images:      r.nodeImages(seed),
				NodeInfo: corev1.NodeSystemInfo{
					MachineID:               r.hex(32),
					SystemUUID:              string(r.uid()),
					BootID:                  string(r.uid()),
					KernelVersion:           fmt.Sprint("6.12.", r.between(40, 42)),
					OSImage:                 "Example Linux 3",
					ContainerRuntimeVersion: "containerd://2.1.4",
					KubeletVersion:          "v1.34.3",
					OperatingSystem:         "linux",
					Architecture:            "amd64",
				},
			},
		}
		status := managedEntry(kubelet, "v1", created, string(mustMarshal(fieldsOf(tree{"status": toTree(node.Status)}))))
		status.Subresource = "status"
		node.ManagedFields = []metav1.ManagedFieldsEntry{managedBy(kubelet, "v1", created, node), status}
		return node
	})
}

func nodeResources(millicores, mebibytes int) corev1.ResourceList {
	list := cpuAndMemory(millicores, mebibytes)
	list[corev1.ResourcePods] = *resource.NewQuantity(110, resource.DecimalSI)
	list[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(200<<30, resource.BinarySI)
	return list
}

func (r random) nodeConditions(since metav1.Time) []corev1.NodeCondition {
	conditions := []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", Message: "kubelet has sufficient memory available"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure", Message: "kubelet has no disk pressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID", Message: "kubelet has sufficient PID available"},
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status"},
	}
	heartbeat := metav1.NewTime(since.Add(r.seconds(60, 86400)))
	for i := range conditions {
		conditions[i].LastTransitionTime, conditions[i].LastHeartbeatTime = since, heartbeat
	}
	return conditions
}

// nodeImages draws on one pool, since nodes have many images in common.
func (r random) nodeImages(seed uint64) []corev1.ContainerImage {
	const pool = 200
	var images []corev1.ContainerImage
	for index := range pool {
		if r.percent(12) {
			image := newRandom(seed, "image", index)
			repository := "registry.example/" + strings.Replace(image.words(3, "-"), "-", "/", 1)
			images = append(images, corev1.ContainerImage{
				Names:     []string{repository + "@sha256:" + image.hex(64), repository + ":" + image.version()},
				SizeBytes: int64((pool-index)<<21 + image.IntN(1<<21)),
			})
		}
	}
	return images
}
