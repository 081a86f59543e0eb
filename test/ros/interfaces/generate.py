"""Generate tf2_msgs and nav2_msgs, which have no wheel, into this Python's environment.

The interface files beside this script have the same fields as those of ROS 2 Kilted.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

MANIFEST_TEMPLATE = """<package format="3">
  <name>{name}</name> <version>0.0.0</version> <description>For tests.</description>
  <maintainer email="maintainers@irl-planner.invalid">irl_planner maintainers</maintainer>
  <license>Apache-2.0</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>"""

CMAKE_TEMPLATE = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(package ament_cmake rosidl_default_generators {dependencies})
  find_package(${{package}} REQUIRED)
endforeach()
file(GLOB files RELATIVE ${{CMAKE_SOURCE_DIR}} msg/* action/*)
rosidl_generate_interfaces({name} ${{files}} DEPENDENCIES {dependencies})
ament_package()
"""

DEPENDENCIES = {"tf2_msgs": "geometry_msgs", "nav2_msgs": "geometry_msgs nav_msgs action_msgs"}


def fix_include_directories():
    """Replace the build machine's include directories in the wheels' CMake targets."""
    local_directories = f'"{sysconfig.get_path("include")};{np.get_include()}"'
    for export_file in Path(sys.prefix).glob("share/*/cmake/export_*_generator_pyExport.cmake"):
        export_file.write_text(
            re.sub(r'"/opt/python/[^"]*"', local_directories, export_file.read_text())
        )


def generate_package(name, work_directory):
    source = work_directory / name
    build = work_directory / f"{name}-build"
    shutil.copytree(Path(__file__).parent / name, source)
    (source / "package.xml").write_text(MANIFEST_TEMPLATE.format(name=name))
    (source / "CMakeLists.txt").write_text(
        CMAKE_TEMPLATE.format(name=name, dependencies=DEPENDENCIES[name])
    )
    options = [f"-DCMAKE_INSTALL_PREFIX={sys.prefix}", f"-DPython3_EXECUTABLE={sys.executable}"]
    for arguments in (
        ["-S", source, "-B", build, "-DBUILD_TESTING=OFF", "-Wno-dev", *options],
        ["--build", build, "--target", "install", "--parallel", "2"],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    os.environ.update(AMENT_PREFIX_PATH=sys.prefix, CMAKE_PREFIX_PATH=sys.prefix)
    fix_include_directories()
    with tempfile.TemporaryDirectory() as work_directory:
        for name in DEPENDENCIES:
            generate_package(name, Path(work_directory))
