# Every target installs its dependencies into .deps/ and writes its outputs to build/.

PYTHON ?= python3
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 600
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

BIN := $(CURDIR)/.deps/python/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
SITE_PACKAGES = $(shell "$(BIN)/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
CONFIGURE = "$(BIN)/cmake" -S . --log-level=WARNING -DCMAKE_PREFIX_PATH="$(CURDIR)/.deps/native" \
	-DDECREST_PYTHON_PACKAGES="$(SITE_PACKAGES)"
C_FILES = $(shell find bench cli examples include python src tests -name '*.[ch]')
JNI_FILES = $(shell find java/src -name '*.[ch]')
JUNIT := /usr/share/java/junit4.jar
WINDOWS_FILES = $(wildcard cli/windows/* src/base/windows/* tests/unit/windows/*)
MINGW_HEADERS := /usr/x86_64-w64-mingw32/include
DEMO_MODEL := build/mobilenetv4-768.onnx
THREADED_TESTS := test_loadgen test_engine_enforcement test_engine_inputs test_engine_models \
	test_engine_callbacks test_engine_replicas test_engine_stress test_webgpu test_unit_options \
	test_capture test_jls test_governor test_runtime test_runtime_faults \
	test_runtime_governor test_runtime_memory test_runtime_units
# For the benchmarks and test programs, which load ONNX Runtime without the command.
export ORT_DISABLE_TELEMETRY = 1
export ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER = 1

# Makes lavapipe the only GPU that a test sees.
SOFTWARE_GPU_ENV = LD_LIBRARY_PATH="$(CURDIR)/.deps/vulkan$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" \
	VK_DRIVER_FILES="$(CURDIR)/.deps/lavapipe/share/vulkan/icd.d"

# These modules do not depend on how fast the machine is, so they run on all cores at once. The
# others time real inferences or devices, and run alone.
UNTIMED_TESTS := $(wildcard $(patsubst %,tests/cli/test_%*.py,bad_input calibrate captures compare \
	compiler external_data faults fence fit initializers layers models onnx_suite option_names \
	populations qdq scan search simulate split trace truncated_samples usage verdict verify))
PYTEST = $(SOFTWARE_GPU_ENV) DECREST_BUILD=$(1) "$(BIN)/python" -m pytest
RUN_PYTEST = $(PYTEST) --numprocesses $(JOBS) --dist loadfile $(UNTIMED_TESTS) && \
	$(PYTEST) $(UNTIMED_TESTS:%=--ignore=%)

MAKEFLAGS += --no-print-directory
.DELETE_ON_ERROR:
.PHONY: all demo test install wheel test-pip test-aarch64 test-windows windows-arm64 sanitize lint \
	lint-java test-faults fuzz format models acceptance bench bench-engine drop-in clean

all: build/Makefile
	@"$(BIN)/cmake" --build build --parallel $(JOBS)

demo: all $(DEMO_MODEL)
	build/decrest scan $(DEMO_MODEL) --soc sm8650
	build/decrest split $(DEMO_MODEL) -o build/mobilenetv4-768.split.onnx --soc sm8650 \
		--report build/report.html
	@echo "The charts are in build/report.html."

test: all $(DEMO_MODEL) .deps/vulkan
	$(SOFTWARE_GPU_ENV) "$(BIN)/ctest" --test-dir build --output-on-failure
	@$(call RUN_PYTEST,build)

install: all
	"$(BIN)/cmake" --install build --prefix "$(PREFIX)"

wheel: .deps/python.done
	"$(BIN)/python" -m pip wheel --disable-pip-version-check --no-deps --wheel-dir build/wheel .

# Installs the wheel, and the last commit, each into a new environment. It builds twice.
test-pip: wheel
	"$(BIN)/python" -m pytest tests/install/pip_install.py

# Cross-compiles and tests the runtime. docs/install.md lists the required system packages.
test-aarch64: .deps/gconv.done
test-aarch64 test-windows: test-%: .deps/native.done .deps/cmocka.done .deps/jansson.done .deps/%.wheel.done
	@"$(BIN)/cmake" --preset $* --log-level=WARNING
	@"$(BIN)/cmake" --build build/$* --parallel $(JOBS)
	"$(BIN)/ctest" --preset $*

windows-arm64: .deps/native.done .deps/jansson.done .deps/zig.done
	@"$(BIN)/cmake" --preset $@ --log-level=WARNING
	@"$(BIN)/cmake" --build build/$@ --parallel $(JOBS)

# The same tests under AddressSanitizer and UndefinedBehaviorSanitizer, and those with threads under
# ThreadSanitizer.
sanitize: export LSAN_OPTIONS = suppressions='$(CURDIR)/tests/leaks.supp':print_suppressions=0
sanitize: export VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING = 1
sanitize: export TSAN_OPTIONS = suppressions='$(CURDIR)/tests/threads.supp'
sanitize: .deps/native.done $(DEMO_MODEL) .deps/vulkan
	@$(CONFIGURE) -B build/asan -DDECREST_SANITIZE=address,undefined
	@"$(BIN)/cmake" --build build/asan --parallel $(JOBS)
	$(SOFTWARE_GPU_ENV) "$(BIN)/ctest" --test-dir build/asan --output-on-failure
	@$(call RUN_PYTEST,build/asan)
	@$(CONFIGURE) -B build/tsan -DDECREST_SANITIZE=thread
	@"$(BIN)/cmake" --build build/tsan --parallel $(JOBS) --target $(THREADED_TESTS)
	set -e; for test in $(THREADED_TESTS); do $(SOFTWARE_GPU_ENV) build/tsan/$$test; done

# Injects a failure into every allocation and every write of each command, one at a time.
test-faults: all
	DECREST_FAIL_EACH=1 "$(BIN)/python" -m pytest tests/cli/test_faults.py
	DECREST_FAIL_EACH=1 build/test_runtime_memory

# Runs each parser under libFuzzer, which requires clang. Crashing inputs go to build/fuzz.
fuzz: $(patsubst tests/fuzz/%.c,fuzz-%,$(wildcard tests/fuzz/*.c))

fuzz-%: build/fuzz/Makefile
	@"$(BIN)/cmake" --build build/fuzz --parallel $(JOBS) --target fuzz_$*
	@mkdir -p build/fuzz/corpus/$*
	build/fuzz/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=30 \
		-artifact_prefix="$(CURDIR)/build/fuzz/$*-" \
		"$(CURDIR)/build/fuzz/corpus/$*" "$(CURDIR)/tests/fuzz/corpus/$*"

lint: all .deps/lint.done lint-java
	@"$(BIN)/clang-format" --dry-run --Werror $(C_FILES)
	@echo $(filter %.c,$(filter-out $(WINDOWS_FILES),$(C_FILES))) | xargs -n 4 -P $(JOBS) "$(BIN)/clang-tidy" --quiet -p build
ifeq ($(wildcard $(MINGW_HEADERS)),)
	@echo "clang-tidy skips the Windows code: install mingw-w64-x86-64-dev for its headers."
else
	@"$(BIN)/clang-tidy" --quiet $(filter %.c,$(WINDOWS_FILES)) src/sensors/windows_*.c -- -std=c11 \
		--target=x86_64-w64-mingw32 -D_GNU_SOURCE -Iinclude -Isrc -Itests/unit \
		-isystem $(MINGW_HEADERS) -isystem .deps/native/include
endif
	"$(BIN)/ruff" format --check .
	"$(BIN)/ruff" check .
	"$(BIN)/mypy"

# Android's API level 28 has the class library of Java 8. The tests may use a later one.
lint-java: all .deps/lint.done
	@"$(BIN)/clang-format" --dry-run --Werror $(JNI_FILES)
ifeq ($(and $(shell command -v javac),$(wildcard $(JUNIT))),)
	@echo "Linting skips java/: install default-jdk-headless and junit4."
else
	@"$(BIN)/clang-tidy" --quiet -p build $(filter %.c,$(JNI_FILES))
	javac -Xlint:all,-options -Xdoclint:all,-missing -Werror --release 8 -sourcepath java/stubs \
		-d build/java/lint java/src/main/java/dev/decrest/*.java
	javac -Xlint:all,-path -Werror -cp build/java/lint:$(JUNIT) -d build/java/lint \
		java/src/test/java/dev/decrest/*.java
endif

format: .deps/lint.done
	@"$(BIN)/clang-format" -i $(C_FILES) $(JNI_FILES)
	@"$(BIN)/ruff" check --quiet --select I --fix .
	@"$(BIN)/ruff" format --quiet .

# Exports the networks for `acceptance` and `bench`. This installs PyTorch (about 6 GB).
models: .deps/export.done
	.deps/export/bin/python tools/export_models.py build/models
	.deps/export/bin/python tools/export_torchvision.py build/models/held-out

acceptance: all models $(DEMO_MODEL) .deps/vulkan
	$(SOFTWARE_GPU_ENV) "$(BIN)/python" bench/acceptance.py

# Takes about 25 minutes, and requires an otherwise idle machine.
bench: all models $(DEMO_MODEL) .deps/bench.done
	"$(BIN)/python" bench/split.py
	"$(BIN)/python" bench/survey.py build/models/held-out/*.onnx
	build/bench_table1 build/models
	.deps/bench/bin/python bench/trace.py
	"$(BIN)/python" bench/runtime.py
	"$(BIN)/python" bench/engine.py
	build/bench_power $(DEMO_MODEL)
	build/bench_governor
	"$(BIN)/python" bench/commands.py

# Throughput, cold starts, deadlines and overhead, in about 6 minutes. It needs no PyTorch.
bench-engine: all
	"$(BIN)/python" bench/engine.py

# Runs Optimum and Piper on decrest.InferenceSession, and times its calls. This installs PyTorch
# (about 6 GB), and downloads three models from Hugging Face.
drop-in: all .deps/drop-in.done
	.deps/drop-in/bin/python bench/drop_in.py
	"$(BIN)/python" bench/session_overhead.py

clean:
	rm -rf build

$(DEMO_MODEL): examples/make_mobilenetv4.py examples/mobilenetv4-768.graph.gz .deps/python.done
	"$(BIN)/python" $< $@

build/Makefile: .deps/native.done
	@$(CONFIGURE) -B build -G "Unix Makefiles"
	@touch $@

build/fuzz/Makefile: .deps/native.done
	@CC=clang $(CONFIGURE) -B build/fuzz -G "Unix Makefiles" \
		-DDECREST_SANITIZE=fuzzer-no-link,address,undefined
	@touch $@

.deps/python.done: requirements/build.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "ONNX Runtime needs Python 3.11 or later: run make PYTHON=python3.11"; exit 1; }
	$(PYTHON) -m venv .deps/python
	"$(BIN)/python" $(PIP_INSTALL) -r $<
	@touch $@

.deps/native.done .deps/lavapipe.done: .deps/%.done: tools/set_up.py .deps/python.done
	"$(BIN)/python" $< .deps/$*
	@touch $@

# Links only the Vulkan loader, so that conda's libstdc++ does not replace the system's.
.deps/vulkan: | .deps/lavapipe.done
	mkdir -p $@
	ln -sf ../lavapipe/lib/libvulkan.so.1 $@

.deps/aarch64.wheel.done: WHEELS = --platform manylinux_2_28_aarch64 onnxruntime
.deps/windows.wheel.done: WHEELS = --platform win_amd64 onnxruntime onnxruntime-qnn
.deps/aarch64.wheel.done .deps/windows.wheel.done: .deps/%.wheel.done: .deps/python.done
	"$(BIN)/python" $(PIP_INSTALL) --no-deps --upgrade --target .deps/$* -c requirements/build.txt $(WHEELS)
	@touch $@

.deps/cmocka.done .deps/gconv.done .deps/jansson.done: .deps/%.done: tools/fetch_debian.sh
	$< .deps/$*
	@touch $@

.deps/zig.done: requirements/zig.txt .deps/python.done
	"$(BIN)/python" $(PIP_INSTALL) --upgrade --target .deps/zig -r $<
	@touch $@

.deps/lint.done: requirements/lint.txt .deps/python.done
	"$(BIN)/python" $(PIP_INSTALL) -r $<
	@touch $@

.deps/bench.done: requirements/bench.txt
	$(PYTHON) -m venv .deps/bench
	.deps/bench/bin/python $(PIP_INSTALL) -r $<
	@touch $@

.deps/export.done .deps/drop-in.done: .deps/%.done: requirements/%.txt
	$(PYTHON) -m venv .deps/$*
	.deps/$*/bin/python $(PIP_INSTALL) -r $<
	@touch $@
