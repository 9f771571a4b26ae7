package workload

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A shape says how much a template holds. The first container gets the
// variables, arguments and volumes; the others are small sidecars.
type shape struct{ containers, initContainers, variables, arguments, volumes int }

// shapeOf follows real clusters: most pods are plain services, and a few
// operators and dashboards are several times their size. It does not depend on
// the seed, so that sizes hardly do.
func shapeOf(index int) shape {
	shapes := [...]shape{
		{containers: 1, variables: 2},
		{containers: 1, variables: 7, volumes: 1},
		{containers: 1, initContainers: 1, variables: 48, arguments: 1, volumes: 8},
		{containers: 1, variables: 1, arguments: 1},
		{containers: 2, variables: 2, arguments: 5, volumes: 1},
		{containers: 1, variables: 4},
		{containers: 1, variables: 3, arguments: 2, volumes: 1},
		{containers: 1, initContainers: 1, variables: 6, volumes: 2},
		{containers: 2, variables: 3, volumes: 21},
	}
	return shapes[index%len(shapes)]
}

// newTemplate invents an application, with the defaults that the API server
// fills in. Its images have no tag yet.
func newTemplate(seed uint64, index int) corev1.PodTemplateSpec {
	r, shape := newRandom(seed, "template", index), shapeOf(index)
	app := r.words(2, "-")
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{appLabel: app}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyAlways,
			DNSPolicy:                     corev1.DNSClusterFirst,
			SchedulerName:                 corev1.DefaultSchedulerName,
			TerminationGracePeriodSeconds: new(pick[int64](r, 10, 30, 30, 60)),
			EnableServiceLinks:            new(true),
			SecurityContext:               &corev1.PodSecurityContext{},
			ServiceAccountName:            app,
			DeprecatedServiceAccount:      app,
		},
	}
	r.addPolicies(&t)

	repository := pick(r, "registry.example", "images.corp.example", "eu-north.containers.example") + "/" + r.words(r.between(1, 2), "/") + "/"
	main := r.container(app, repository, shape.variables, shape.arguments)
	r.addPortAndProbes(&main)
	for i := range shape.volumes {
		volume, mount := r.volume(i)
		t.Spec.Volumes = append(t.Spec.Volumes, volume)
		main.VolumeMounts = append(main.VolumeMounts, mount)
	}
	t.Spec.Containers = []corev1.Container{main}
	for i := range shape.containers - 1 {
		t.Spec.Containers = append(t.Spec.Containers, r.container(fmt.Sprint(r.word(), "-sidecar", i), repository, 1, 2))
	}
	for i := range shape.initContainers {
		setup := r.container(fmt.Sprint("init", i, "-", r.word()), repository, 0, 0)
		setup.Command = []string{"/bin/sh", "-c", "/opt/" + r.words(2, "/") + " --wait " + r.setting()}
		t.Spec.InitContainers = append(t.Spec.InitContainers, setup)
	}
	return t
}

// addPolicies adds what some teams ask of their pods and others do not.
func (r random) addPolicies(t *corev1.PodTemplateSpec) {
	if r.percent(40) {
		t.Labels["app.kubernetes.io/component"] = r.word()
		t.Labels["app.kubernetes.io/part-of"] = r.word()
		t.Labels["app.kubernetes.io/version"] = r.version()
	}
	if r.percent(30) {
		t.Annotations["metrics.example/path"] = "/" + r.word()
		t.Annotations["metrics.example/port"] = fmt.Sprint(r.between(9000, 9999))
	}
	if r.percent(70) {
		id := int64(r.between(1000, 65000))
		t.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(id), RunAsGroup: new(id), FSGroup: new(id)}
	}
	if r.percent(40) {
		t.Spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
	}
	if r.percent(10) {
		t.Spec.Tolerations = []corev1.Toleration{{Key: "pool.example/" + r.word(), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	}
	if r.percent(15) {
		t.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
				Weight: int32(r.between(1, 100)),
				PodAffinityTerm: corev1.PodAffinityTerm{
					LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: t.Labels[appLabel]}},
					TopologyKey:   corev1.LabelHostname,
				},
			}},
		}}
	}
}

func (r random) container(name, repository string, variables, arguments int) corev1.Container {
	c := corev1.Container{
		Name:                     name,
		Image:                    repository + name,
		ImagePullPolicy:          pick(r, corev1.PullIfNotPresent, corev1.PullIfNotPresent, corev1.PullAlways),
		TerminationMessagePath:   corev1.TerminationMessagePathDefault,
		TerminationMessagePolicy: corev1.TerminationMessageReadFile,
	}
	for range arguments {
		c.Args = append(c.Args, "--"+r.words(2, "-")+"="+r.setting())
	}
	names := map[string]bool{}
	for len(c.Env) < variables {
		if variable := r.variable(name, variables > 10); !names[variable.Name] {
			names[variable.Name] = true
			c.Env = append(c.Env, variable)
		}
	}
	if r.percent(65) {
		cpu, memory := r.between(1, 9)*50, r.between(1, 7)*64
		c.Resources = corev1.ResourceRequirements{Requests: cpuAndMemory(cpu, memory), Limits: cpuAndMemory(2*cpu, 2*memory)}
	}
	if r.percent(90) {
		c.SecurityContext = &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(r.percent(80)),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
		if r.percent(40) {
			c.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
		}
	}
	return c
}

func cpuAndMemory(millicores, mebibytes int) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(millicores), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(mebibytes)<<20, resource.BinarySI),
	}
}

// variable invents an environment variable. A program with many keeps most of
// them in a ConfigMap.
func (r random) variable(app string, oneOfMany bool) corev1.EnvVar {
	key := r.words(r.between(2, 3), ".")
	v := corev1.EnvVar{Name: strings.ToUpper(strings.ReplaceAll(key, ".", "_"))}
	settings := corev1.LocalObjectReference{Name: app + "-settings"}
	switch {
	case oneOfMany && r.percent(90):
		v.ValueFrom = &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: settings, Key: key, Optional: new(true)}}
	case r.percent(10):
		v.ValueFrom = &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: settings, Key: key}}
	case r.percent(15):
		v.ValueFrom = &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: pick(r, "metadata.name", "metadata.namespace", "spec.nodeName")}}
	default:
		v.Value = r.setting()
	}
	return v
}

func (r random) addPortAndProbes(c *corev1.Container) {
	port := int32(r.between(3000, 9999))
	c.Ports = []corev1.ContainerPort{{Name: pick(r, "", "http", "api"), ContainerPort: port, Protocol: corev1.ProtocolTCP}}
	probe := func() *corev1.Probe {
		p := &corev1.Probe{
			InitialDelaySeconds: pick[int32](r, 0, 5, 20),
			TimeoutSeconds:      int32(r.between(1, 5)),
			PeriodSeconds:       pick[int32](r, 5, 10, 30),
			SuccessThreshold:    1,
			FailureThreshold:    int32(r.between(3, 6)),
		}
		if r.percent(65) {
			p.HTTPGet = &corev1.HTTPGetAction{Path: pick(r, "/healthz", "/ready", "/"+r.word()), Port: intstr.FromInt32(port), Scheme: corev1.URISchemeHTTP}
		} else {
			p.TCPSocket = &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}
		}
		return p
	}
	if r.percent(70) {
		c.ReadinessProbe, c.LivenessProbe = probe(), probe()
	}
	if r.percent(10) {
		c.StartupProbe = probe()
	}
}

func (r random) volume(index int) (corev1.Volume, corev1.VolumeMount) {
	v := corev1.Volume{Name: fmt.Sprint(r.words(r.between(1, 2), "-"), "-", index)}
	switch r.IntN(5) {
	case 0:
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case 1:
		v.Secret = &corev1.SecretVolumeSource{SecretName: v.Name, DefaultMode: new(corev1.SecretVolumeSourceDefaultMode)}
	default:
		v.ConfigMap = &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.Name},
			DefaultMode:          new(corev1.ConfigMapVolumeSourceDefaultMode),
		}
	}
	return v, corev1.VolumeMount{Name: v.Name, MountPath: pick(r, "/etc/", "/var/lib/", "/srv/") + r.word() + "/" + v.Name, ReadOnly: v.EmptyDir == nil}
}
