#!/usr/bin/env bash
# Replaces dist/ with an archive of the command for each platform, and their
# checksums: hack/dist.sh OS/ARCH...
#
# Run it through make dist, which sets the compiler's flags.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if (($# == 0)); then
	echo "Usage: $0 OS/ARCH..." >&2
	exit 2
fi
if [[ -z ${VERSION:-} ]] && ! VERSION=$(git describe --tags --match 'v[0-9]*' --always --dirty); then
	echo "Outside a git checkout, give the version: make dist VERSION=v1.2.3" >&2
	exit 1
fi
# It goes into file names and the linker's flags.
if [[ ! $VERSION =~ ^[[:alnum:]][[:alnum:].+-]*$ ]]; then
	echo "VERSION must look like v1.2.3, not '$VERSION'" >&2
	exit 2
fi
if [[ " $*" == *" windows/"* ]] && ! command -v zip >/dev/null; then
	echo "The archives for Windows need zip. Install it, or leave them out of PLATFORMS." >&2
	exit 1
fi

# A failed run leaves nothing that looks like a release.
rm -rf dist
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/dist"

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=kubestow_${VERSION}_${os}_$arch
	echo "$name"
	mkdir "$stage/$name"
	GOOS=$os GOARCH=$arch go build -ldflags "-s -w -X main.version=$VERSION" -o "$stage/$name/" ./cmd/kubestow
	cp LICENSE README.md "$stage/$name"
	chmod -R u=rwX,go=rX "$stage/$name"
	if [[ $os == windows ]]; then
		(cd "$stage" && zip -qrX "dist/$name.zip" "$name")
	else
		# COPYFILE_DISABLE keeps macOS from adding ._ files.
		COPYFILE_DISABLE=1 tar -czf "$stage/dist/$name.tar.gz" --owner=0 --group=0 --numeric-owner -C "$stage" "$name"
	fi
done

checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256)
(cd "$stage/dist" && "${checksum[@]}" kubestow_* >SHA256SUMS)
mv "$stage/dist" dist
