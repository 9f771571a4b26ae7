package podsync

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A redactor takes a pod's Secret values out of what the provider says about it.
type redactor struct {
	informed bool
	// Secrets rotate, while containers keep the values that they started with.
	first, given, latest []string
}

func (r *redactor) learn(values []string, complete bool) {
	r.informed, r.latest = r.informed || complete, values
}

// pin notes that the provider has accepted the latest values.
func (r *redactor) pin() {
	if r.given = r.latest; r.first == nil {
		r.first = r.latest
	}
}

func (r *redactor) redact(text string) string {
	if text == "" {
		return ""
	}
	// Marking first and replacing after hides values that overlap.
	hidden := make([]bool, len(text))
	for _, value := range slices.Concat(r.first, r.given, r.latest) {
		quoted := strconv.Quote(value)
		for _, form := range []string{value, strings.TrimSpace(value), quoted[1 : len(quoted)-1]} {
			markAll(hidden, text, form)
		}
	}
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString("[redacted]")
		}
	}
	return out.String()
}

func markAll(marks []bool, text, part string) {
	for from := 0; part != ""; from++ {
		i := strings.Index(text[from:], part)
		if i < 0 {
			return
		}
		from += i
		for j := range len(part) {
			marks[from+j] = true
		}
	}
}

// redactStatus returns a copy of status with each of its messages redacted.
func (r *redactor) redactStatus(status *corev1.PodStatus) *corev1.PodStatus {
	status = status.DeepCopy()
	status.Message = r.redact(status.Message)
	for i := range status.Conditions {
		status.Conditions[i].Message = r.redact(status.Conditions[i].Message)
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses) {
		for _, state := range []corev1.ContainerState{c.State, c.LastTerminationState} {
			if state.Waiting != nil {
				state.Waiting.Message = r.redact(state.Waiting.Message)
			}
			if state.Terminated != nil {
				state.Terminated.Message = r.redact(state.Terminated.Message)
			}
		}
	}
	return status
}
