# `make help` lists the targets. Everything that is built or fetched goes under the cache folder.

PREFIX ?= $(HOME)/.local

.PHONY: help setup build demo test test-slow onnx-conformance lint install install-cli dist dist-cli wheel bench bench-models bench-compiler bench-firmware bench-library bench-cluster code-recipe allocation own-profile gcc-example encoder real-builds policy sizes stack levers fixed-switches csmith random-policies tuned levels curve compare fuzz test-aarch64 test-thumb gate-arm header budgets

help:
	@echo 'make install-cli   install rlopt alone under PREFIX (now $(PREFIX))'
	@echo 'make install       install it with the trainer and libtorch'
	@echo 'make dist-cli      pack rlopt alone as a tarball in dist/'
	@echo 'make dist          pack it with the trainer and libtorch'
	@echo 'make wheel         build the Python package as a wheel in dist/'
	@echo 'make demo          try rlopt on a real program under LTO, and then train a policy'
	@echo 'make test          run the tests'
	@echo 'make test-slow     run the tests that take long, or need a browser or another large tool'
	@echo 'make onnx-conformance  run the node tests of ONNX through rlopt convert and rlopt run'
	@echo 'make lint          check formatting and lints'
	@echo 'make build         build the commands, the C library and the plugin'
	@echo 'make bench         time the runtime against its peers'
	@echo 'make bench-models  time the runtime against its peers on models from other tools'
	@echo 'make bench-compiler  time the plugin, and rollouts'
	@echo 'make bench-firmware  count the flash and the instructions of an inference on Cortex-M4'
	@echo 'make bench-library   time imports and look-ups in a tuning library'
	@echo 'make bench-cluster   time a Dask cluster against local workers, and a large corpus'
	@echo 'make real-builds   build real projects and Linux, and try the compilers of conda-forge'
	@echo 'make policy        train the shipped policies again'
	@echo 'make sizes         build the test programs for release, with and without the shipped policies'
	@echo 'make stack         measure how much stack they use'
	@echo 'make levers        measure each lever of the switches, and the best fixed set'
	@echo 'make fixed-switches  search the training programs for that set'
	@echo 'make csmith        check generated programs under random policies, on five targets'
	@echo 'make random-policies  check the test programs under random policies'
	@echo 'make tuned         tune the test programs, and check the sizes in real builds'
	@echo 'make levels        measure the policy on size and run time at -Oz, -Os and -O2'
	@echo 'make curve         plot the shipped inlining policy against the length of its training'
	@echo 'make compare       compare the algorithms, and leave out one idea at a time'
	@echo 'make allocation    measure the shipped eviction policy, also under cachegrind'
	@echo 'make own-profile   train an eviction policy on a program and its profile'
	@echo 'make gcc-example   train the plugin for GCC of the tutorial, and measure it on other programs'
	@echo 'make encoder       train the encoder of live ranges, and policies with and without it'
	@echo 'make code-recipe   train a small code model, and improve it with PPO'
	@echo 'make fuzz          fuzz the model loader, and the readers of ONNX and TFLite'
	@echo 'make test-aarch64  run the runtime tests on AArch64, under qemu'
	@echo 'make test-thumb    build the library for Cortex-M, and run it under qemu'
	@echo 'make gate-arm      run the latency gate for AArch64 and Cortex-M4, under qemu'
	@echo 'make header        regenerate ffi/include/rlopt.h'
	@echo 'make budgets       reset the budgets of the latency gate'

setup:
	@scripts/setup.sh

build: setup
	@scripts/build.sh

test:
	@scripts/setup.sh test
	@scripts/build.sh
	@scripts/test.sh
	@scripts/test-python.sh

test-slow:
	@scripts/setup.sh test tools
	@scripts/build.sh
	@scripts/test-slow.sh
	@scripts/test-python.sh from-source

# OPTIONS go to the script, as in `make onnx-conformance OPTIONS="softmax --refusals"`.
onnx-conformance: build
	@scripts/onnx-conformance.sh $(OPTIONS)

lint:
	@scripts/setup.sh lint
	@scripts/lint.sh

install: build
	@scripts/install.sh "$(PREFIX)"

install-cli:
	@scripts/setup.sh cli
	@scripts/build.sh cli
	@scripts/install.sh "$(PREFIX)" cli

bench: build
	@benches/peers.sh

bench-models: build
	@benches/models.sh

bench-compiler: build
	@benches/compiler.sh

bench-cluster: build
	@benches/cluster.sh

bench-library: build
	@cargo bench --locked --workspace --bench library

real-builds:
	@scripts/setup.sh test real-builds
	@scripts/build.sh
	@scripts/real-builds.sh
	@scripts/compilers.sh

dist:
	@scripts/setup.sh dist
	@scripts/build.sh
	@scripts/dist.sh dist

dist-cli:
	@scripts/setup.sh cli dist
	@scripts/build.sh cli
	@scripts/dist.sh dist cli

wheel:
	@scripts/wheel.sh dist

policy: build
	@scripts/setup.sh policy firmware
	@benches/run.sh train

# OPTIONS go to `benches/run.sh measure`, as in `make sizes OPTIONS="--part validation"`.
demo levels compare encoder code-recipe: build
	@benches/run.sh measure $@ $(OPTIONS)

sizes stack levers fixed-switches tuned curve csmith random-policies: build
	@scripts/setup.sh test policy firmware
	@benches/run.sh measure $@ $(OPTIONS)

allocation own-profile: build
	@scripts/setup.sh test profile
	@benches/run.sh measure $@ $(OPTIONS)

gcc-example: build
	@scripts/setup.sh test
	@benches/run.sh measure $@ $(OPTIONS)

fuzz: setup
	@scripts/fuzz.sh

test-aarch64 test-thumb: build
	@scripts/setup.sh cross
	@scripts/cross.sh $(@:test-%=%)

gate-arm: build
	@scripts/setup.sh cross
	@scripts/cross.sh gate

bench-firmware: build
	@scripts/setup.sh cross firmware
	@scripts/cross.sh firmware

budgets: build
	@scripts/setup.sh cross
	@RLOPT_UPDATE_BUDGETS=1 scripts/test.sh --test gate this_cpu
	@RLOPT_UPDATE_BUDGETS=1 scripts/cross.sh gate

header: setup
	@RLOPT_UPDATE_HEADER=1 scripts/test.sh --test e2e header::
