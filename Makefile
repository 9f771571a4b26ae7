MODULES := . e2e
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
FUZZTIME ?= 5s

# Starts a recipe line that needs the control plane. The assignment stands alone
# so that a failed installation stops the line.
WITH_CONTROL_PLANE := set -e; KUBEBUILDER_ASSETS=$$(hack/install-control-plane.sh); export KUBEBUILDER_ASSETS;

.PHONY: help test build vet lint cross fuzz bench conformance soak tidy

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

test: ## Run every test under -race, installing a control plane where it is missing
	$(WITH_CONTROL_PLANE) for module in $(MODULES); do go -C $$module test -race -timeout 30m ./...; done

build: ## Compile every package
	set -e; for module in $(MODULES); do go -C $$module build ./...; done

vet: ## Run go vet
	set -e; for module in $(MODULES); do go -C $$module vet ./...; done

lint: ## Run golangci-lint, installing it where it is missing
	set -e; lint=$$(hack/install-golangci-lint.sh); for module in $(MODULES); do (cd $$module && "$$lint" run ./...); done

cross: ## Compile the library and its commands without cgo for each of PLATFORMS
	set -e; for platform in $(PLATFORMS); do echo $$platform; CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build ./...; done

fuzz: ## Run each fuzz target for FUZZTIME
	hack/fuzz.sh $(FUZZTIME)

bench: ## Measure kubestow beside client-go on a real control plane; flags go in ARGS
	$(WITH_CONTROL_PLANE) go -C e2e run ./bench $(ARGS)

conformance: ## Run client-go's and controller-runtime's own test suites on the adapters
	$(WITH_CONTROL_PLANE) go -C e2e run ./conformance $(ARGS)

soak: ## Churn a real control plane with faults for 10 minutes, and check that memory stays flat
	$(WITH_CONTROL_PLANE) go -C e2e run ./soak $(ARGS)

tidy: ## Tidy each go.mod
	set -e; for module in $(MODULES) hack/etcd; do go -C $$module mod tidy; done
