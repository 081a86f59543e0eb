"""ROS parameters, derived from the settings dataclasses."""

from collections.abc import Iterable, Sequence
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from irl_planner.config.node_settings import NodeSettings
from irl_planner.core.errors import InputError

# Name prefixes of the parameters that rclpy declares, which are not settings.
_RCLPY_PARAMETER_PREFIXES = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class NodeParameters:
    """Keeps `settings` equal to a node's ROS parameters, and validates changes."""

    def __init__(
        self, node: Node, sections: Sequence[str], dynamic_sections: Sequence[str]
    ) -> None:
        """Read the parameter overrides and declare the parameters.

        Args:
            node: A node created with `automatically_declare_parameters_from_overrides=True`.
            sections: The sections of `NodeSettings` to declare.
            dynamic_sections: Those of `sections` that can be set while the node runs.

        Raises:
            InputError: An override has an unknown name or an invalid value.
        """
        overrides = _to_overrides(node.get_parameters_by_prefix("").values())
        self.settings = NodeSettings().with_overrides(overrides)
        for name, value, metadata in self.settings.iter_settings():
            section = name.partition(".")[0]
            if node.has_parameter(name):
                node.undeclare_parameter(name)
            if section in sections:
                descriptor = ParameterDescriptor(
                    description=metadata["description"],
                    additional_constraints=", ".join(metadata["choices"]),
                    read_only=section not in dynamic_sections,
                    dynamic_typing=True,  # the settings validate types, and accept 1 for 1.0
                )
                ros_value = list(value) if isinstance(value, tuple) else value
                node.declare_parameter(name, ros_value, descriptor, ignore_override=True)
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            self.settings = self.settings.with_overrides(_to_overrides(parameters))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def _to_overrides(parameters: Iterable[Parameter]) -> dict[str, Any]:
    """Return the values of `parameters` by name. ROS parses an empty list as None."""
    return {
        parameter.name: [] if parameter.value is None else parameter.value
        for parameter in parameters
        if not parameter.name.startswith(_RCLPY_PARAMETER_PREFIXES)
    }
