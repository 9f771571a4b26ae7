#!/usr/bin/env bash
# Runs each fuzz target of the root module for a while: hack/fuzz.sh [DURATION]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# go test fuzzes one target of one package at a time. Reading the sources finds
# them without building the tests of every package.
go list -f '{{range .TestGoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{range .XTestGoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}' ./... |
	while IFS= read -r file; do
		[[ -n $file ]] || continue
		sed -n 's/^func \(Fuzz[[:alnum:]_]*\)(.*testing\.F).*/\1/p' "$file" | while read -r target; do
			echo "== $target"
			go test -run '^$' -fuzz "^$target\$" -fuzztime "${1:-5s}" "$(dirname "$file")" </dev/null
		done
	done
