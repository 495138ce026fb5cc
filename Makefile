# `make help` lists the targets. Everything that is built or fetched goes under the cache folder.

PREFIX ?= $(HOME)/.local

.PHONY: help setup build demo test lint install bench policy fuzz test-aarch64 test-thumb header budgets

help:
	@echo 'make demo          train a policy, and shrink a real program with it'
	@echo 'make install       install under PREFIX (now $(PREFIX))'
	@echo 'make test          run the tests'
	@echo 'make lint          check formatting and lints'
	@echo 'make build         build the commands, the C library and the plugin'
	@echo 'make bench         time the runtime against its peers'
	@echo 'make policy        train the shipped policy again'
	@echo 'make fuzz          fuzz the model loader and the ONNX importer'
	@echo 'make test-aarch64  run the runtime tests on AArch64, under qemu'
	@echo 'make test-thumb    build the library for Cortex-M, and run it under qemu'
	@echo 'make header        regenerate ffi/include/rlopt.h'
	@echo 'make budgets       reset the budgets of the latency gate'

setup:
	@scripts/setup.sh

build: setup
	@scripts/build.sh

demo: build
	@scripts/demo.sh

test: build
	@scripts/setup.sh test
	@scripts/test.sh

lint:
	@scripts/setup.sh lint
	@scripts/lint.sh

install: build
	@scripts/install.sh "$(PREFIX)"

bench: build
	@scripts/bench.sh

policy: build
	@scripts/setup.sh policy
	@models/inline-size.sh

fuzz: setup
	@scripts/fuzz.sh

test-aarch64 test-thumb: build
	@scripts/setup.sh cross
	@scripts/cross.sh $(@:test-%=%)

budgets: build
	@scripts/setup.sh test
	@RLOPT_UPDATE_BUDGETS=1 scripts/test.sh --test gate

header: setup
	@RLOPT_UPDATE_HEADER=1 scripts/test.sh --test e2e header
