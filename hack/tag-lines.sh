#!/usr/bin/env bash
# Commits each release line on top of HEAD, and tags it v0.MINOR.PATCH: hack/tag-lines.sh PATCH
#
# It moves no branch and pushes nothing. It prints the tags.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=hack/lib.sh
source hack/lib.sh

if (($# != 1)) || [[ ! $1 =~ ^(0|[1-9][0-9]*)$ ]]; then
	echo "Usage: $0 PATCH, such as 3" >&2
	exit 2
fi
if ! git diff --quiet HEAD; then
	echo "Commit your changes first." >&2
	exit 1
fi
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

for minor in $(minors); do
	hack/line.sh "$minor" "$stage/$minor" >&2
	tree=$(
		export GIT_INDEX_FILE=$stage/$minor.index
		git --work-tree "$stage/$minor" add --all --force && git write-tree
	)
	commit=$(git commit-tree -p HEAD -m "Release v$minor.$1 for client-go $minor" "$tree")
	echo "create refs/tags/v$minor.$1 $commit"
done >"$stage/tags"

# All of the tags are made, or none.
git update-ref --stdin <"$stage/tags"
awk '{ print $2 }' "$stage/tags"
