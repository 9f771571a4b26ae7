package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kubestow/kubestow/e2e/bench/input"
	"github.com/kubestow/kubestow/e2e/bench/job"
	"github.com/kubestow/kubestow/e2e/bench/stage"
)

type options struct {
	main     job.Dataset // The objects behind most rows.
	resource string      // Theirs.
	tenfold  int
	kinds    int
	restart  int
	scale    []job.Dataset
	peerFits int
	dumps    []dump

	only             *regexp.Regexp
	rounds           int
	listMode         job.ListMode
	patience, resync time.Duration
	timeScale        float64

	serve, attach          string
	json, from             string
	cpuProfile, memProfile string

	// subjectBinary runs every job, in place of those that would be built.
	subjectBinary string
}

func parseOptions(args []string, help io.Writer) (options, error) {
	o := options{main: job.Dataset{Kind: job.Pods}, resource: "pods", only: regexp.MustCompile("")}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	path := func(into *string, name, usage string) {
		flags.Func(name, usage, func(value string) (err error) {
			*into, err = input.Path(value)
			return err
		})
	}
	scale := func(stowtest bool) func(string) error {
		return func(list string) error {
			for size := range strings.SplitSeq(list, ",") {
				pods, err := strconv.Atoi(size)
				if err != nil || pods < 1 {
					return errors.New("want numbers of pods, such as 15000,150000")
				}
				o.scale = append(o.scale, job.Dataset{Kind: job.Pods, Count: pods, Stowtest: stowtest})
			}
			return nil
		}
	}

	flags.IntVar(&o.main.Count, "pods", 10_000, "how many pods to generate, or at most how many objects to take from -file")
	path(&o.main.File, "file", "use the objects in this `file`: JSON lines of one built-in kind, gzipped or not")
	flags.BoolVar(&o.main.Stowtest, "stowtest", false, "serve from stowtest, and not from a real control plane")
	flags.IntVar(&o.tenfold, "tenfold", 0, "compare this many objects with ten times as many (default a tenth of -pods)")
	flags.IntVar(&o.kinds, "kinds", 0, "add the group \"kinds\", with this many objects of each, and up to 200 kinds at once")
	flags.IntVar(&o.restart, "restart", 0, "add the group \"warm restart\", with this many pods, such as 100000")
	flags.Func("scale", "add the group \"scale\" at these `sizes` on the real server, such as 15000,150000", scale(false))
	flags.Func("scale-stowtest", "likewise on stowtest, at `sizes` such as 1000000, which takes 10 GiB", scale(true))
	flags.Func("dump", "add the group \"dumps\", with the clusters in these `files`: JSON lines of any kinds, gzipped or not", o.addDump)
	flags.IntVar(&o.peerFits, "peer-limit", 200_000, "leave client-go out of the group \"scale\" above this many pods")

	flags.Func("only", "keep the rows whose \"group: figure\" matches this `regexp`", func(value string) (err error) {
		o.only, err = regexp.Compile(value)
		return err
	})
	flags.IntVar(&o.rounds, "rounds", 3, "how many times to measure; rows that mostly wait are measured once")
	flags.BoolVar(&o.listMode.Streaming, "streaming", false, "have kubestow use streaming lists")
	flags.BoolVar(&o.listMode.Uncompressed, "uncompressed", false, "keep kubestow from asking for gzip")
	flags.IntVar(&o.listMode.PageSize, "page-size", 0, "kubestow's page size; -1 turns paging off (default kubestow's)")
	flags.DurationVar(&o.patience, "read-time", 2*time.Second, "how long to warm up, and then to time, each kind of read")
	flags.DurationVar(&o.resync, "resync", 30*time.Second, "the period in the resync rows, which take two of them")
	flags.Float64Var(&o.timeScale, "time-scale", 1, "multiply the periods in the group \"patterns\" by this")

	path(&o.serve, "serve", "measure nothing, but keep servers loaded for -attach at this `socket`")
	path(&o.attach, "attach", "use the servers of the -serve at this `socket`")
	path(&o.json, "json", "save the results in this `file`")
	path(&o.from, "from", "measure nothing, but read the results that -json saved in this `file`")
	path(&o.cpuProfile, "cpuprofile", "write the subjects' CPU profiles in this `folder`, which distorts the figures")
	path(&o.memProfile, "memprofile", "write the subjects' heap profiles in this `folder`, which distorts the figures")

	err := flags.Parse(args)
	for err == nil && flags.NArg() > 0 && len(o.dumps) > 0 { // So that -dump takes what a glob expands to.
		if err = o.addDump(flags.Arg(0)); err == nil {
			err = flags.Parse(flags.Args()[1:])
		}
	}
	if err != nil {
		if errors.Is(err, flag.ErrHelp) {
			flags.SetOutput(help)
			flags.PrintDefaults()
		}
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	isLimited := false
	flags.Visit(func(f *flag.Flag) { isLimited = isLimited || f.Name == "pods" })
	err = o.complete(isLimited)
	return o, err
}

func (o *options) complete(isLimited bool) error {
	switch {
	case o.main.Count < 10:
		return errors.New("-pods must be at least 10")
	case o.rounds < 1:
		return errors.New("-rounds must be at least 1")
	case o.tenfold < 0 || o.kinds < 0:
		return errors.New("-tenfold and -kinds cannot be negative")
	case o.listMode.PageSize < job.Unpaged:
		return errors.New("-page-size must be a number of objects, or -1")
	case o.timeScale <= 0:
		return errors.New("-time-scale must be above 0")
	case o.resync < time.Second:
		return errors.New("-resync must be at least 1s, as client-go's periods are")
	}
	if o.main.File != "" {
		resource, count, err := stage.Inspect(o.main.File)
		if err != nil {
			return err
		}
		if needed := 10 * max(1, o.tenfold); count < needed {
			return fmt.Errorf("%s has %d objects, and %d are needed", o.main.File, count, needed)
		}
		if !isLimited || count < o.main.Count {
			o.main.Count = count
		}
		o.main.Kind, o.resource = job.FromFile, resource.Resource
	}
	if o.tenfold == 0 {
		o.tenfold = o.main.Count / 10
	}
	return nil
}
