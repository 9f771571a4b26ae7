#!/usr/bin/env bash
# Installs the pinned golangci-lint where it is missing, and prints its path.
set -euo pipefail

version=2.12.2

# shellcheck source=hack/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
use_folder "golangci-lint-$version"

if missing golangci-lint; then
	if command -v micromamba >/dev/null; then
		from_conda_forge lint "golangci-lint=$version"
	else
		echo "Building golangci-lint $version" >&2
		GOBIN=$stage/lint/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
	publish "$stage/lint/bin/golangci-lint" golangci-lint
fi
echo "$folder/golangci-lint"
