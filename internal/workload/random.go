package workload

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// random makes the small values that objects are built from.
type random struct{ *rand.Rand }

// newRandom returns a stream of its own for each purpose and index, so that
// any node or namespace can be made without making those before it.
func newRandom(seed uint64, purpose string, index int) random {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, purpose, "/", seed, "/", index)
	return random{rand.New(rand.NewPCG(h.Sum64()*0x9e3779b97f4a7c15, h.Sum64()))}
}

func pick[T any](r random, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r random) percent(chance int) bool { return r.IntN(100) < chance }

// between includes both ends.
func (r random) between(low, high int) int { return low + r.IntN(high-low+1) }

func (r random) seconds(low, high int) time.Duration {
	return time.Duration(r.between(low, high)) * time.Second
}

func (r random) bytes(n int) []byte {
	b := make([]byte, 0, n+7)
	for len(b) < n {
		b = binary.LittleEndian.AppendUint64(b, r.Uint64())
	}
	return b[:n]
}

func (r random) hex(digits int) string { return hex.EncodeToString(r.bytes(digits/2 + 1))[:digits] }

func (r random) uid() types.UID {
	h := r.hex(30)
	return types.UID(h[:8] + "-" + h[8:12] + "-4" + h[12:15] + "-" + pick(r, "8", "9", "a", "b") + h[15:18] + "-" + h[18:])
}

// nameAlphabet is what Kubernetes draws generated names from.
const nameAlphabet = "bcdfghjklmnpqrstvwxz2456789"

func (r random) suffix(length int) string {
	b := make([]byte, length)
	for i := range b {
		b[i] = nameAlphabet[r.IntN(len(nameAlphabet))]
	}
	return string(b)
}

// word returns a common term or, a third of the time, an invented product name.
func (r random) word() string {
	if r.percent(33) {
		var name strings.Builder
		for range r.between(2, 3) {
			name.WriteString(pick(r, "b", "br", "d", "f", "gl", "h", "k", "l", "m", "n", "p", "qu", "r", "st", "t", "v", "z"))
			name.WriteString(pick(r, "a", "e", "i", "o", "u", "ar", "en", "il", "or"))
		}
		return name.String()
	}
	return pick(r,
		"account", "agent", "archive", "audit", "batch", "billing", "broker", "buffer", "cache", "client",
		"cluster", "database", "delivery", "event", "export", "feature", "gateway", "history", "identity", "import",
		"index", "invoice", "journal", "limit", "media", "message", "metrics", "order", "partner", "policy",
		"pool", "pricing", "profile", "queue", "region", "replica", "report", "request", "retry", "route",
		"search", "session", "shard", "stock", "storage", "stream", "tenant", "timeout", "trace", "worker")
}

func (r random) words(n int, separator string) string {
	words := make([]string, n)
	for i := range words {
		words[i] = r.word()
	}
	return strings.Join(words, separator)
}

func (r random) version() string {
	return fmt.Sprintf("%d.%d.%d", r.IntN(5), r.IntN(30), r.IntN(12))
}

// setting returns a value such as a flag or a variable has.
func (r random) setting() string {
	switch r.IntN(6) {
	case 0:
		return pick(r, "true", "false", "info", "json", "auto")
	case 1:
		return fmt.Sprint(r.between(1, 5000), pick(r, "", "s", "ms"))
	case 2:
		return fmt.Sprintf("http://%s.localhost:%d", r.words(2, "-"), r.between(3000, 9999))
	case 3:
		return "/" + r.words(3, "/")
	default:
		return r.words(2, "-")
	}
}

// podIP stays clear of 127.0.0.0/10, which is the nodes'.
func (r random) podIP() string {
	return fmt.Sprintf("127.%d.%d.%d", r.between(64, 127), r.IntN(256), r.between(2, 254))
}

// moment returns a time in January 2025. A fixed month keeps output repeatable.
func (r random) moment() time.Time {
	return time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC).Add(r.seconds(0, 30*24*60*60))
}

// objectsPerNamespace is an average, for every namespaced kind.
const objectsPerNamespace = 75

// namespace returns one of the namespaces that count objects are spread over.
func (r random) namespace(seed uint64, count int) string {
	index := r.IntN(max(3, count/objectsPerNamespace))
	return fmt.Sprintf("%s-%d", newRandom(seed, "namespace", index).word(), index)
}

// metadata returns what object number index of count has, whatever its kind.
func (r random) metadata(seed uint64, index, count int) metav1.ObjectMeta {
	app := r.word()
	return metav1.ObjectMeta{
		Namespace:         r.namespace(seed, count),
		Name:              fmt.Sprintf("%s-%s-%d", app, r.word(), index),
		UID:               r.uid(),
		CreationTimestamp: metav1.NewTime(r.moment()),
		Labels:            map[string]string{"app.kubernetes.io/name": app},
	}
}
