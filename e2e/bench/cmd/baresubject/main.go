// Command baresubject is command subject for client-go alone. The driver builds it
// with the tag fieldsv1string.
package main

import (
	"github.com/kubestow/kubestow/e2e/bench/job"
	"github.com/kubestow/kubestow/e2e/bench/scenario"
	"github.com/kubestow/kubestow/e2e/bench/subjects/bare"
)

func main() { scenario.Main(map[job.Subject]scenario.Subject{job.ClientGoFieldsString: bare.Pods}) }
