MODULES := . e2e
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
OLDER_KUBERNETES ?= 1.32.3 1.33.4
FUZZTIME ?= 5s
# These packages only compute, in one goroutine, and would take minutes under -race.
SERIAL := internal/workload|internal/dump|internal/measure

# Starts a recipe line that needs the control plane. The assignment stands alone
# so that a failed installation stops the line.
WITH_CONTROL_PLANE := set -e; KUBEBUILDER_ASSETS=$$(hack/install-control-plane.sh); export KUBEBUILDER_ASSETS;

# Starts a recipe line that compiles as for a release. Any difference in these
# flags compiles Kubernetes again, so cross, dist and test-install share them.
# With -trimpath, Go's build cache also serves a copy of the sources elsewhere.
AS_RELEASED := set -e; GOFLAGS="$$(go env GOFLAGS) -trimpath"; export GOFLAGS CGO_ENABLED=0;

.PHONY: help line test test-lines test-older test-install build vet lint api api-record cross dist fuzz bench bench-fleet bench-programs bench-routes conformance soak tidy

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Go's test cache cannot see the servers and programs that e2e runs, hence -count=1.
test: ## Run the tests under -race, installing a control plane where it is missing
	go test -race -timeout 30m $$(go list ./... | grep -Ev '/($(SERIAL))$$')
	go test $$(go list ./... | grep -E '/($(SERIAL))$$')
	go test -run ^TestBudget .
	$(WITH_CONTROL_PLANE) go -C e2e test -count=1 -race -timeout 30m ./...

test-older: ## Run the core's and the adapters' real-server tests on each of OLDER_KUBERNETES
	set -e; for version in $(OLDER_KUBERNETES); do assets=$$(hack/install-control-plane.sh $$version); \
		KUBEBUILDER_ASSETS=$$assets go -C e2e test -count=1 -race ./core ./informers ./stowcache $(ARGS); done

test-lines: ## Build each release line, or that of MINOR, and run the adapters' tests on it
	hack/test-line.sh $(MINOR)

line: ## Write the tree of the release line for client-go MINOR into DIR
	hack/line.sh "$(MINOR)" "$(DIR)"

test-install: ## Install the command and the library as a user would, outside the checkout
	$(AS_RELEASED) go -C e2e test -count=1 -timeout 30m ./release -install $(ARGS)

build: ## Compile every package
	set -e; for module in $(MODULES); do go -C $$module build ./...; done

vet: ## Run go vet
	set -e; for module in $(MODULES); do go -C $$module vet ./...; done

lint: ## Run golangci-lint, installing it where it is missing
	set -e; lint=$$(hack/install-golangci-lint.sh); for module in $(MODULES); do (cd $$module && "$$lint" run ./...); done

api: ## Check that what the last release's manual showed is still there, or named in CHANGELOG.md
	go -C e2e run ./apicheck

api-record: ## Record in api/ what the manual shows, for a release
	go -C e2e run ./apicheck -record

cross: ## Compile the library and its commands without cgo for each of PLATFORMS
	$(AS_RELEASED) for platform in $(PLATFORMS); do echo $$platform; GOOS=$${platform%/*} GOARCH=$${platform#*/} go build ./...; done

dist: ## Put an archive of the command for each of PLATFORMS in dist/, as VERSION or what git describes
	$(AS_RELEASED) hack/dist.sh $(PLATFORMS)

fuzz: ## Run each fuzz target for FUZZTIME
	hack/fuzz.sh $(FUZZTIME)

bench: ## Measure kubestow beside client-go on a real control plane; flags go in ARGS
	$(WITH_CONTROL_PLANE) go -C e2e run ./bench $(ARGS)

bench-fleet: ## Measure a program with many clusters on kubestow and on client-go; flags go in ARGS
	go -C e2e run ./fleet $(ARGS)

# Its module is not among MODULES, since k8s.io/kubernetes takes minutes to compile.
bench-programs: ## Measure whole programs on kubestow and on client-go; flags go in ARGS
	$(WITH_CONTROL_PLANE) go -C e2e/programs run . $(ARGS)

# Nor is this one, for Istio.
bench-routes: ## Measure derived collections beside client-go and krt; flags go in ARGS
	go -C e2e/routes run . $(ARGS)

conformance: ## Run client-go's and controller-runtime's own test suites on the adapters
	$(WITH_CONTROL_PLANE) go -C e2e run ./conformance $(ARGS)

soak: ## Churn a real control plane with faults for 10 minutes, and check that memory stays flat
	$(WITH_CONTROL_PLANE) go -C e2e run ./soak $(ARGS)

tidy: ## Tidy each go.mod
	set -e; for module in $(MODULES) e2e/programs e2e/routes hack/etcd; do go -C $$module mod tidy; done
