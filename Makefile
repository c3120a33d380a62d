PYTHON ?= python3
BIN := .venv/bin
# Otherwise every test worker, in every target, would compile the tests and the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test coverage test-slow test-sandbox test-new-git test-clis test-model test-crash test-spin test-mac test-page test-forges chaos chaos-remote bench lint docs

demo: build/demo-venv/installed
	rm -rf build/demo
	build/demo-venv/bin/papabot demo build/demo

# For some only: make test PYTEST_ARGS="-k landing"
test: .venv/installed
	$(BIN)/pytest -q -n 3 $(PYTEST_ARGS)

# The pure rules must be covered by their own table tests.
coverage: .venv/installed
	$(BIN)/pytest -q -n 3 tests/tasks tests/scheduling --cov=papabot.tasks --cov=papabot.scheduling --cov-branch \
		--cov-report=term-missing:skip-covered --cov-fail-under=95

# Needs npm and micromamba, which install the toolchains that it tries.
test-slow: .venv/installed build/tools/installed
	PATH="$$PATH:$(CURDIR)/build/tools/bin" $(BIN)/pytest -q -n 3 -m slow --timeout 1800 $(PYTEST_ARGS)

# Needs Linux and bubblewrap. Each backend runs as root and as an ordinary user; a user namespace gives the other one.
# `make test` has run bubblewrap as this user.
test-sandbox: .venv/installed
	runs=$$(mktemp -d) && trap 'rm -rf "$$runs"' EXIT && other=$$([ "$$(id -u)" = 0 ] && echo 1000 || echo 0); \
	as_other="unshare --map-user=$$other --map-group=$$other"; \
	for run in "bubblewrap $$as_other" landlock "landlock $$as_other"; do \
		env TEST_SANDBOX=$$run $(BIN)/pytest -q -n 3 --basetemp="$$runs" tests/process/test_sandbox.py \
			tests/process/test_private_home.py tests/process/test_network.py tests/vcs/test_drivers.py || exit 1; \
	done

# Needs micromamba. Delete build/git to get a newer one.
test-new-git: .venv/installed build/git/bin/git
	TEST_GIT_3=1 PATH="$(CURDIR)/build/git/bin:$$PATH" $(BIN)/pytest -q -n 3 -m "slow or not slow" \
		tests/landing tests/vcs tests/checkouts tests/remote tests/workspace/test_own_folders.py tests/process/test_sandbox.py

test-crash: .venv/installed
	$(BIN)/pytest -q -m crash --timeout 1800 -n 3

# Needs spin and a C compiler.
test-spin: .venv/installed
	$(BIN)/pytest -q -m spin --timeout 1800

# A simulation of macOS, on Linux. Needs ps.
test-mac: .venv/installed
	$(BIN)/pytest -q -m mac -n 3 tests/mac

# Needs Chromium. It leaves screenshots in build/screenshots.
test-page: .venv/installed
	$(BIN)/pytest -q -m browser

# A real Gitea, a GitHub double that GitHub's published schemas check, and a GitLab double. Needs micromamba and npm.
test-forges: .venv/installed build/gitea/bin/gitea build/github/installed
	TEST_GITEA="$(CURDIR)/build/gitea/bin/gitea" TEST_GITHUB_SCHEMAS="$(CURDIR)/build/github" \
		$(BIN)/pytest -q -m forges

# For more: make chaos CHAOS="--tasks 2000 --kills 1000 --seed 7"
chaos: .venv/installed
	$(BIN)/python tests/chaos.py $(CHAOS)
	@if [ "$$(uname)" = Linux ] && command -v redis-server >/dev/null && command -v ip >/dev/null; then $(MAKE) chaos-remote; \
	else echo "The run across machines needs Linux, redis-server and iproute2, so it was left out."; fi

chaos-remote: .venv/installed
	unshare -rn $(BIN)/python tests/chaos_remote.py $(CHAOS)

# All of them take over an hour. For some only: make bench BENCH="hop status"
bench: .venv/installed
	$(BIN)/python benchmarks/run.py $(BENCH)

# The real Claude Code and Codex, cut off from every network but loopback. Needs npm, on Linux.
# Codex's sandbox leaves /tmp open, so its confinement can be tested only elsewhere.
test-clis: .venv/installed build/clis/installed
	runs=$$(mktemp -d /var/tmp/papabot.XXXXXX) && trap 'rm -rf "$$runs"' EXIT && \
	TEST_CLIS="$(CURDIR)/build/clis/node_modules/.bin:$$(dirname "$$(command -v node)")" \
		unshare -rn $(BIN)/pytest -q -m clis -n 3 --basetemp="$$runs"

# A real model of 360 million parameters. Needs micromamba, and downloads about 2 GB.
test-model: .venv/installed build/llama/bin/llama-server build/smollm2.gguf
	TEST_LLAMA_SERVER="$(CURDIR)/build/llama/bin/llama-server" TEST_LLAMA_MODEL="$(CURDIR)/build/smollm2.gguf" \
		$(BIN)/pytest -q -m llama --timeout 1800

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/commands.py > docs/commands.md

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@

build/demo-venv/installed: pyproject.toml
	$(PYTHON) -m venv build/demo-venv
	build/demo-venv/bin/pip install --quiet --disable-pip-version-check -e .
	touch $@

build/clis/installed: tests/clis/package.json
	mkdir -p build/clis
	cp $< build/clis/
	cd build/clis && npm install --no-audit --no-fund --no-package-lock
	touch $@

build/git/bin/git:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/git" --channel conda-forge 'git>=2.56'

build/tools/installed:
	rm -rf build/tools && mkdir -p build/tools/bin
	$(PYTHON) -m venv build/tools/python
	build/tools/python/bin/pip install --quiet --disable-pip-version-check uv poetry pre-commit
	for tool in 'pdm[locked]' hatch tox; do UV_TOOL_DIR=build/tools/uv UV_TOOL_BIN_DIR=build/tools/bin \
		build/tools/python/bin/uv tool install --quiet "$$tool" || exit 1; done
	npm install --prefix build/tools/node --no-audit --no-fund pnpm yarn
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/tools/go" --channel conda-forge go-nocgo
	cd build/tools/bin && ln -s ../python/bin/uv ../python/bin/poetry ../python/bin/pre-commit ../go/bin/go \
		../node/node_modules/.bin/pnpm ../node/node_modules/.bin/yarn .
	touch $@

build/gitea/bin/gitea:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/gitea" --channel conda-forge 'gitea>=1.25,<2'

# Each package is packed and not installed, since one of its files is needed and all of them take 400 MB.
build/github/installed:
	mkdir -p build/github
	cd build/github && npm pack --silent @octokit/graphql-schema@16.0.0 @octokit/openapi@24.0.0
	cd build/github && tar -xzf octokit-graphql-schema-*.tgz --strip-components=1 package/schema.graphql
	cd build/github && tar -xzf octokit-openapi-*.tgz --strip-components=2 package/generated/api.github.com.json
	rm build/github/*.tgz
	touch $@

build/llama/bin/llama-server:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/llama" --channel conda-forge 'llama.cpp=*=cpu*'

build/smollm2.gguf: tests/llama/convert.py
	$(PYTHON) -m venv build/convert-venv
	build/convert-venv/bin/pip install --quiet --disable-pip-version-check gguf==0.19.0 huggingface_hub safetensors
	build/convert-venv/bin/python $< $@.part
	mv $@.part $@
