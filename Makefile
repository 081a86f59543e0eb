PYTHON ?= python3
BIN := .venv/bin
ROS_PYTHON := .venv-ros/bin/python
CUDA_PYTHON := .venv-cuda/bin/python
SITE := -c "import sysconfig; print(sysconfig.get_path('purelib'))"

# Spinning threads make the tests crawl on a busy machine.
export OMP_WAIT_POLICY ?= PASSIVE

.PHONY: demo test test-quick test-core test-ros test-gazebo test-cuda-build lint

demo: .venv/installed
	$(BIN)/irl-planner demo --out demo

test: test-core test-ros

test-quick: .venv/installed
	$(BIN)/pytest $(addprefix test/,core config kernels robots model planning control perception io)

# Everything but the nodes, in an environment that has no ROS.
test-core: .venv/installed
	$(BIN)/pytest --ignore test/ros

# These tests share their nodes, so one failure would make the rest wait in vain.
test-ros: .venv-ros/installed
	$(ROS_PYTHON) -m pytest test/ros --ignore test/ros/gazebo --exitfirst

# Needs micromamba, and the Debian packages that .ci/run lists.
test-gazebo: .venv-ros/installed .venv-gazebo/installed
	$(ROS_PYTHON) -m pytest test/ros/gazebo

test-cuda-build: .venv-cuda/installed
	$(CUDA_PYTHON) test/cuda/compile_kernels.py 87
	$(CUDA_PYTHON) test/cuda/compile_kernels.py 90

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: requirements-dev.txt setup.py
	$(PYTHON) -m venv .venv
	touch .venv/COLCON_IGNORE
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable .
	touch $@

# Creates the target's environment, which also sees the packages of .venv.
define extend_venv
	$(BIN)/python -m venv --clear $(@D)
	touch $(@D)/COLCON_IGNORE
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" \
		> "$$($(@D)/bin/python $(SITE))/shared_packages.pth"
	$(@D)/bin/python -m pip install --quiet --requirement $<
endef

# numba-cuda replaces Numba's CUDA simulator, which the other tests use.
.venv-cuda/installed: requirements-cuda.txt | .venv/installed
	$(extend_venv)
	touch $@

# The ROS wheels restart every Python in their environment, so they get one of their own.
.venv-ros/installed: requirements-ros.txt $(wildcard test/ros/interfaces/*/*/*) | .venv/installed
	$(extend_venv)
	$(ROS_PYTHON) test/ros/interfaces/generate.py
	touch $@

.venv-gazebo/installed: | .venv/installed
	micromamba create --yes --quiet --prefix "$(CURDIR)/.venv-gazebo" --channel conda-forge \
		gz-sim=10 gz-transport-python \
		python=$$($(BIN)/python -c "import sysconfig; print(sysconfig.get_python_version())")
	touch .venv-gazebo/COLCON_IGNORE $@
