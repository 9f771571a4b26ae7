#!/usr/bin/env bash
# Installs the binaries of a Kubernetes control plane where they are missing,
# and prints the folder that holds them: hack/install-control-plane.sh [VERSION]
#
#   KUBEBUILDER_ASSETS set  that folder is used as it is
#   micromamba on PATH      etcd, etcd-old, kube-apiserver, kube-controller-manager,
#                           kube-scheduler and kubectl
#   otherwise               etcd, kube-apiserver and kubectl, from setup-envtest
#
# Each binary is staged and then renamed into place, so an interrupted or a
# concurrent run never leaves half of one.
set -euo pipefail

kubernetes_version=1.34.3
old_etcd_version=3.4.16
setup_envtest=sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3

if (($# > 1)) || [[ ! ${1:-$kubernetes_version} =~ ^1\.[0-9]+\.[0-9]+$ ]]; then
	echo "Usage: $0 [VERSION], such as $kubernetes_version" >&2
	exit 2
elif (($# == 1)); then
	# The user's own folder holds some other version.
	unset KUBEBUILDER_ASSETS
	kubernetes_version=$1
fi

if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
	for name in etcd kube-apiserver; do
		if [[ ! -x $KUBEBUILDER_ASSETS/$name ]]; then
			echo "KUBEBUILDER_ASSETS names $KUBEBUILDER_ASSETS, which has no $name. Unset it to have one installed." >&2
			exit 1
		fi
	done
	cd "$KUBEBUILDER_ASSETS" && pwd
	exit
fi

hack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=hack/lib.sh
source "$hack/lib.sh"

install_with_micromamba() {
	local etcd_version name
	etcd_version=$(awk '$1 == "go.etcd.io/etcd/server/v3" && $2 ~ /^v/ { print $2 }' "$hack/etcd/go.mod")
	use_folder "kubernetes-$kubernetes_version-etcd-$etcd_version"

	local kubernetes=(kube-apiserver kube-controller-manager kube-scheduler kubectl)
	if missing "${kubernetes[@]}"; then
		from_conda_forge kubernetes "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version"
		for name in "${kubernetes[@]}"; do
			publish "$stage/kubernetes/bin/$name" "$name"
		done
	fi
	if missing etcd; then
		echo "Building etcd $etcd_version" >&2
		go -C "$hack/etcd" build -o "$stage/etcd" go.etcd.io/etcd/server/v3
		publish "$stage/etcd" etcd
	fi
	if missing etcd-old; then
		# conda-forge does not build this version for every platform.
		if from_conda_forge old "etcd=$old_etcd_version"; then
			publish "$stage/old/bin/etcd" etcd-old
		else
			echo "Going on without etcd $old_etcd_version. The tests that need it will say so." >&2
		fi
	fi
}

install_with_setup_envtest() {
	local minor=${kubernetes_version%.*} assets name
	use_folder "envtest-$minor"

	if missing etcd kube-apiserver kubectl; then
		echo "Installing Kubernetes $minor with setup-envtest" >&2
		assets=$(go run "$setup_envtest" use "$minor.x" --bin-dir "$stage/envtest" --print path)
		for name in etcd kube-apiserver kubectl; do
			publish "$assets/$name" "$name"
		done
	fi
}

if command -v micromamba >/dev/null; then
	install_with_micromamba
else
	install_with_setup_envtest
fi
echo "$folder"
