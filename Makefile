# Shortcuts over CMake's presets. Each one first installs the packages that it lacks (tools/setup).

.PHONY: build demo test soak sanitizers fuzz lint format coverage package tarball clean help
# The targets share apt's lock and build folders, and each uses every core by itself.
.NOTPARALLEL:

build: ## Build the provider and the command in build/release
	@tools/setup build
	cmake --preset release -DBUILD_TESTING=OFF
	cmake --build --preset release

demo: ## Run an MPI example over weft, and compare weft with the other providers
	@tools/setup build demo
	@$(MAKE) --no-print-directory build
	@tools/demo build/release

test: ## Run all tests
	@tools/setup build demo test
	@tools/check release

soak: ## Run all tests at full length and against the clock, and the long ones too (needs an idle machine)
	@tools/setup build demo test
	@WEFT_SOAK=true tools/check release -C Soak

sanitizers: ## Run the provider's tests under ASan with UBSan, and under TSan
	@tools/setup build test
	@tools/check asan
	@tools/check tsan

fuzz: ## Run each fuzz target for some seconds
	@tools/setup build fuzz
	@tools/check fuzz

lint: ## Check the format, and run the linters
	@tools/setup build demo test fuzz lint
	@tools/lint

format: ## Format the C, C++ and Python
	@tools/setup lint
	@tools/lint --format

coverage: ## Measure the provider's line coverage, into build/coverage/report
	@tools/setup build test coverage
	@tools/check coverage
	mkdir -p build/coverage/report
	gcovr --filter src/ --delete --gcov-ignore-parse-errors --txt --html-details build/coverage/report/index.html \
	  build/coverage

package: ## Build a .deb in build/packages
	@tools/setup build package
	@$(MAKE) --no-print-directory build
	cpack --config build/release/CPackConfig.cmake -B build/packages

tarball: ## Build a relocatable archive for glibc 2.28 in build/packages (needs micromamba)
	@tools/setup build tarball
	@tools/tarball

clean: ## Remove everything that was built or fetched
	rm -rf build

help: ## List the targets
	@awk -F ':.*## ' 'NF == 2 { printf "make %-11s %s\n", $$1, $$2 }' Makefile
