"""Packaging, for pip and for colcon's ament_python."""

import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "irl_planner"
# Loaded by path, because the package is not importable during an isolated build.
NODE_NAMES = list(runpy.run_path(f"{NAME}/ros/nodes/registry.py")["NODE_FACTORIES"])
MANIFEST = ElementTree.parse("package.xml").getroot()
IS_PIP_BUILD = bool({"dist_info", "bdist_wheel", "editable_wheel"} & set(sys.argv))


def list_data_files(*directories):
    """Return `data_files` entries that install `directories` under share/irl_planner."""
    paths = sorted(path for directory in directories for path in Path(directory).rglob("*.*"))
    return [
        (f"share/{NAME}/{path.parent}", [str(path)])
        for path in paths
        if "__pycache__" not in path.parts
    ]


def list_console_scripts():
    """Return the entry points of the command and, for a colcon build, of the nodes."""
    scripts = ["irl-planner = irl_planner.cli.main:main"]
    # colcon installs scripts in lib/irl_planner. pip would put names such as `stage` on the PATH.
    if not IS_PIP_BUILD:
        scripts += [f"{name} = irl_planner.ros.__main__:main" for name in NODE_NAMES]
    return scripts


setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["py.typed", "*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *list_data_files("launch", "config"),
    ],
    python_requires=">=3.10",
    install_requires=[
        "backports.zstd; python_version < '3.14'",
        "jinja2>=3.0",
        "lightgbm>=4.0",
        "lz4",
        "matplotlib>=3.5",
        "numba>=0.59",
        "numpy>=1.22",
        "pillow>=9.1",
        "rosbags>=0.11.7,<0.12",
        "ruamel.yaml>=0.17",
        "scipy>=1.8",
        "torch>=2.2",
        "tqdm>=4.60",
    ],
    extras_require={
        "clouds": ["open3d>=0.18"],
        "cuda": ["numba-cuda[cu13]>=0.30"],
        "cuda12": ["numba-cuda[cu12]>=0.30"],
        "test": ["build", "hypothesis", "pytest", "pyyaml"],
    },
    entry_points={"console_scripts": list_console_scripts()},
)
