# `make help` lists the targets. Everything that is built or fetched goes under the cache folder.

PREFIX ?= $(HOME)/.local

.PHONY: help build demo test lint install header setup

help:
	@echo 'make demo      train a policy, and shrink a real program with it'
	@echo 'make install   install under PREFIX (now $(PREFIX))'
	@echo 'make test      run all tests'
	@echo 'make lint      check formatting and lints'
	@echo 'make build     build the commands, the C library and the plugin'
	@echo 'make header    regenerate ffi/include/rlopt.h'

setup:
	@scripts/setup.sh

build: setup
	@scripts/build.sh

demo: build
	@scripts/demo.sh

test: build
	@scripts/test.sh

lint: setup
	@scripts/lint.sh

install: build
	@scripts/install.sh "$(PREFIX)"

header: setup
	@RLOPT_UPDATE_HEADER=1 scripts/test.sh --test header
