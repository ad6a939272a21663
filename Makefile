# `make` and `make demo` need Go and a C compiler. docs/development.md describes every target.

export CGO_ENABLED := 0

PYTHON ?= python3
UV_VERSION := 0.13.17
GOLANGCI_VERSION := v2.15.0

VENV := .tools/venv
PYTHON_TOOLS := $(VENV)/requirements.txt
PEERS := .tools/peers
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

.PHONY: build demo test lint lint-go lint-python test-go test-python test-models bench tools requirements clean
.DELETE_ON_ERROR:

build:
	go build -trimpath -buildvcs=false -ldflags='-s -w' -o bin/ ./cmd/...

demo: build
	@examples/digits/demo.sh

test: lint test-go test-python

lint: lint-go lint-python

lint-go: $(GOLANGCI)
	go vet ./...
	$(GOLANGCI) run

lint-python: $(PYTHON_TOOLS)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# Go's test cache cannot see the compilers and binaries that tests start.
test-go: $(PYTHON_TOOLS)
	go test -count=1 ./...

test-python: build $(PYTHON_TOOLS)
	$(VENV)/bin/pytest

test-models: build $(PYTHON_TOOLS)
	$(VENV)/bin/pytest --all-models

bench: build $(PYTHON_TOOLS) $(PEERS)/requirements.txt
	$(VENV)/bin/python -m bench.latency
	$(VENV)/bin/python -m bench.build

tools: $(PYTHON_TOOLS) $(GOLANGCI)

$(VENV)/bin/uv:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet uv==$(UV_VERSION)

# The copy records what is installed.
$(PYTHON_TOOLS): requirements.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv pip install --quiet --python $(VENV) --requirements $<
	cp $< $@

$(PEERS)/requirements.txt: bench/requirements.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV) $(PEERS)
	$(VENV)/bin/uv pip install --quiet --python $(PEERS) --requirements $<
	cp $< $@

$(GOLANGCI):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

requirements: | $(VENV)/bin/uv
	for list in requirements bench/requirements; do \
		$(VENV)/bin/uv pip compile --quiet --python $(VENV) --universal --python-version 3.11 --no-annotate \
			--custom-compile-command 'make requirements' $$list.in --output-file $$list.txt || exit; \
	done

clean:
	rm -rf bin out
