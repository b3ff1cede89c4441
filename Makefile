# The front door. Each target installs the packages that it needs.
#   make run       build, and embed a few sentences with a published model
#   make build     build; .venv/bin/graft and .venv/bin/python then use this checkout
#   make wheel     a wheel in build/wheel, which carries the libraries that it needs
#   make test      the quick tests
#   make test-all  also the slow ones, the sanitizers and many more random graphs
#   make test-asan  the C++ tests under the address and undefined-behaviour sanitizers
#   make test-tsan  the concurrent ones under the thread sanitizer
#   make test-fresh  `make run` and `make test` in a minimal Debian; needs root
#   make fuzz      fuzz each reader of files for ten minutes, in a build with Clang
#   make soak      run on changing sizes for an hour, and check that memory stays flat
#   make test-hub  check published models against ONNX Runtime; downloads and exports 5 GB
#   make test-paddle  check models that Paddle 2 and 3 save against Paddle itself
#   make fashion   train a CNN on Fashion-MNIST
#   make bench     compare with ONNX Runtime, OpenVINO and PyTorch; ARGS=--help lists the flags
#   make bench-torch  compare the backend of torch.compile with Inductor
#   make bench-train  compare the Trainer with PyTorch
#   make bench-ranks  compare two ranks with PyTorch's DDP, and measure what four need
#   make bench-generate  compare text generation with llama.cpp
#   make bench-opencl  compare matmul with CLBlast, and measure what fusion gains
#   make bench-gpu  compare the cuda and opencl devices with PyTorch, on an NVIDIA GPU
#   make bench-deploy  compare a compiled model's start with ONNX Runtime's, and cost the profiler
#   make bench-paddle  compare with Paddle Inference
#   make bench-engine  compare generated kernels with oneDNN's, and time compiling large graphs
#   make lint      check formatting, lint and types
#   make format    fix formatting

PYTHON ?= python3
WERROR ?= OFF
# A folder of NAME.onnx and NAME.in.npz. The default is exported on first use, with PyTorch.
MODELS ?= build/models

# A device lists its own in devices/NAME/build-packages and test-packages.
packages_for = $(foreach list,$(wildcard devices/*/$(1)-packages),$(file < $(list)))
BUILD_PACKAGES = cmake ninja-build ccache g++ libfmt-dev nlohmann-json3-dev libxxhash-dev \
                 libprotozero-dev libcli11-dev libzip-dev libgtest-dev libdnnl-dev libgloo-dev \
                 python3-dev python3-venv $(call packages_for,build)
# For running NEON kernels on x86-64.
EMULATION_PACKAGES = $(if $(filter x86_64,$(shell uname -m)),gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
BIN = .venv/bin
CONFIGURE = cmake -S . -G Ninja -DGRAFT_TESTS=ON -DGRAFT_WERROR=$(WERROR)
CTEST = ctest --output-on-failure --no-tests=error --parallel $$(nproc) --test-dir
SPREAD = --numprocesses logical --maxprocesses 4 --dist loadfile
EXPORTED = $(if $(filter build/models,$(MODELS)),build/models/exported)
BEYOND_ZOO = $(if $(EXPORTED),build/models/beyond-zoo)
PADDLES = .venv-paddle2/has-paddle2 .venv-paddle3/has-paddle3
# Kernel templates are left out: their `$holes` are not C.
FORMATTED = $$(grep -rL '[$$]' --include='*.c' src devices bench examples tests; \
               find include src devices python bench examples tests -name '*.cpp' -o -name '*.h')

.PHONY: run build wheel test test-all test-asan test-tsan test-fresh fuzz soak test-hub test-paddle fashion \
        bench bench-torch bench-train bench-ranks bench-engine bench-gpu \
        bench-generate bench-opencl bench-deploy bench-paddle lint format configure packages test-packages lint-packages
.NOTPARALLEL:

run: build .venv/has-demo
	@$(BIN)/python examples/embed.py

build: configure
	@cmake --build build --target product
	@ln -sf ../../build/bin/graft $(BIN)/graft
	@ln -sf ../../build/lib/_native.so python/graft/_native.so
	@scripts/link-checkout .venv .venv-export

# The OpenCL loader stays the system's, since it finds that system's drivers.
wheel: packages .venv/has-wheel
	rm -rf build/wheel
	$(BIN)/pip wheel --quiet --no-deps . --wheel-dir build/wheel/bare
	PATH="$$PWD/$(BIN):$$PATH" auditwheel repair --exclude libOpenCL.so.1 build/wheel/bare/*.whl \
	  --wheel-dir build/wheel
	$(BIN)/python scripts/add_licences.py build/wheel/*.whl

test: .venv-export/has-torch-test build test-packages
	cmake --build build
	$(CTEST) build
	$(BIN)/pytest $(SPREAD)
	.venv-export/bin/pytest tests/torch $(SPREAD)

test-all: test test-asan test-tsan $(EXPORTED) $(PADDLES)
	@scripts/install-packages dataset-fashion-mnist valgrind
	GRAFT_TEST_SEEDS=2000 $(CTEST) build
	GRAFT_TEST_MODELS=$(MODELS) $(BIN)/pytest -m slow
	.venv-export/bin/pytest tests/torch -m slow

test-asan: packages test-packages
	$(CONFIGURE) -B build-sanitize -DGRAFT_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=None
	cmake --build build-sanitize
	$(CTEST) build-sanitize

test-tsan: packages
	$(CONFIGURE) -B build-threads -DGRAFT_SANITIZE=thread -DCMAKE_BUILD_TYPE=None
	cmake --build build-threads --target graft_tests
	$(CTEST) build-threads

test-fresh:
	@scripts/install-packages debootstrap
	rm -rf build-debian
	scripts/in-fresh-debian build-debian make run
	scripts/in-fresh-debian build-debian make test

fuzz: build test-packages
	@scripts/install-packages libclang-rt-dev
	CC=clang CXX=clang++ $(CONFIGURE) -B build-fuzz -DCMAKE_BUILD_TYPE=None \
	  -DGRAFT_SANITIZE=fuzzer-no-link,address,undefined
	cmake --build build-fuzz --target graft_fuzz
	$(BIN)/python tests/python/fuzz.py $(ARGS)

soak: build .venv/has-test
	$(BIN)/python tests/python/soak.py $(ARGS)

test-hub: build .venv/has-test build/hub/exported
	@$(BIN)/python bench/hub.py $(ARGS)

test-paddle: build test-packages $(PADDLES)
	$(BIN)/pytest -m slow tests/python/test_paddle*.py

fashion: build .venv/has-test
	@scripts/install-packages dataset-fashion-mnist
	$(BIN)/python examples/fashion.py build/fashion
	cd build/fashion && ../bin/graft train cnn.onnx --data train.npz --loss cross_entropy \
	  --validation test.npz --epochs 3 --batch 64 --lr 0.002 --schedule cosine --warmup 100 \
	  --plot loss.svg -o trained.onnx
	$(BIN)/python examples/fashion.py build/fashion/trained.onnx --score

bench: build .venv/has-test .venv-export/has-peers $(EXPORTED) $(BEYOND_ZOO)
	@$(BIN)/python bench/compare.py --models $(MODELS) $(ARGS)

bench-torch: .venv-export/has-export build .venv/has-test
	@$(BIN)/python bench/pytorch.py $(ARGS)

bench-train: .venv-export/has-export build .venv/has-test
	@$(BIN)/python bench/training.py $(ARGS)

bench-ranks: .venv-export/has-export build .venv/has-test
	@$(BIN)/python bench/ranks.py $(ARGS)

bench-generate: build .venv/has-test
	@$(BIN)/python bench/generation.py $(ARGS)

bench-opencl: build test-packages $(EXPORTED)
	@scripts/install-packages libclblast1
	@$(BIN)/python bench/opencl.py --models $(MODELS) $(ARGS)

bench-gpu: .venv-export/has-export .venv-export/has-peers build $(EXPORTED)
	@.venv-export/bin/python bench/gpu.py --models $(MODELS) $(ARGS)

bench-deploy: build .venv/has-test $(EXPORTED)
	@$(BIN)/python bench/deploy.py --models $(MODELS) $(ARGS)

bench-paddle: build .venv/has-test $(PADDLES)
	@$(BIN)/python bench/paddle_models.py $(ARGS)

bench-engine: build .venv/has-test $(EXPORTED)
	@$(BIN)/python bench/providers.py --models $(MODELS)
	@$(BIN)/python bench/scaling.py --nodes 5000 50000

lint: build lint-packages
	@echo clang-format; clang-format --dry-run --Werror $(FORMATTED)
	$(BIN)/ruff format --check --quiet
	$(BIN)/ruff check --quiet
	$(BIN)/mypy
	$(BIN)/python scripts/tidy.py build

format: lint-packages
	@clang-format -i $(FORMATTED)
	$(BIN)/ruff check --quiet --select I --fix
	$(BIN)/ruff format --quiet

configure: packages .venv/has-build
	@test -f build/build.ninja && grep -qx GRAFT_WERROR:BOOL=$(WERROR) build/CMakeCache.txt || \
	  $(CONFIGURE) -B build -DGRAFT_PYTHON=ON -DPython_EXECUTABLE="$$PWD/$(BIN)/python"

packages:
	@scripts/install-packages $(BUILD_PACKAGES)

test-packages: .venv/has-test .venv/old-onnx
	@scripts/install-packages clang openmpi-bin iproute2 $(EMULATION_PACKAGES) $(call packages_for,test)

lint-packages: .venv/has-lint
	@scripts/install-packages clang-format clang-tidy

# $(call install,ENVIRONMENT,GROUP) installs one of the dependency groups in pyproject.toml.
define install
	@echo "Installing the Python packages of the group '$(2)' in $(1)"
	@test -x $(1)/bin/pip || $(PYTHON) -m venv $(1)
	@$(1)/bin/python -m pip install --quiet 'pip>=25.1'
	@$(1)/bin/python -m pip install --quiet --group $(2)
	@scripts/link-checkout $(1)
	@touch $(1)/has-$(2)
endef

.venv/has-%: pyproject.toml | packages
	$(call install,.venv,$*)

# For its test cases of opset 6, which later releases leave out. It is never imported.
.venv/old-onnx: | .venv/has-test
	@$(BIN)/python -m pip install --quiet --no-deps --no-compile --target $@ 'onnx==1.22.*'

.venv-export/has-%: pyproject.toml | packages
	$(call install,.venv-export,$*)

.venv-paddle2/has-%: pyproject.toml | packages
	$(call install,.venv-paddle2,$*)

.venv-paddle3/has-%: pyproject.toml | packages
	$(call install,.venv-paddle3,$*)

build/hub/exported: bench/hub_models.py | .venv-export/has-export
	.venv-export/bin/python bench/hub_export.py $(@D)
	@touch $@

build/models/exported: bench/export.py bench/recipes.py | .venv-export/has-export
	.venv-export/bin/python bench/export.py $(@D)
	@touch $@

build/models/beyond-zoo: bench/export.py bench/recipes.py bench/quantise.py \
                         | .venv-export/has-export .venv-export/has-peers
	.venv-export/bin/python bench/export.py $(@D) --beyond-zoo
	@touch $@
