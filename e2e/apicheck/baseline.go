package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

var (
	errBroken     = errors.New("these are gone or changed, which breaks users")
	errUnrecorded = errors.New("these are new; if they are to be kept for good, run make api-record")
)

// A baseline is the path of a file of facts.
type baseline string

func (b baseline) record(facts []string) error {
	return os.WriteFile(string(b), []byte(strings.Join(sorted(facts), "\n")+"\n"), 0o644)
}

// check refuses additions too: one that is not recorded could be removed unnoticed.
func (b baseline) check(facts []string) error {
	content, err := os.ReadFile(string(b))
	if err != nil {
		return err
	}
	recorded := lines(string(content))
	return errors.Join(missing(errBroken, "-", recorded, facts), missing(errUnrecorded, "+", facts, recorded))
}

func missing(kind error, mark string, facts, from []string) error {
	var list strings.Builder
	for _, fact := range sorted(facts) {
		if !slices.Contains(from, fact) {
			fmt.Fprintf(&list, "\n%s %s", mark, fact)
		}
	}
	if list.Len() == 0 {
		return nil
	}
	return fmt.Errorf("%w:%s", kind, &list)
}

func sorted(facts []string) []string { return slices.Compact(slices.Sorted(slices.Values(facts))) }

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}
