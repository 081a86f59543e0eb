"""Updates a Navigator when the model file or the live map changes, outside the control thread."""

import gc
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from irl_planner.config.node_settings import NodeSettings
from irl_planner.core.errors import IrlPlannerError
from irl_planner.core.grid_map import GridMap
from irl_planner.navigation.live_map import LiveMap
from irl_planner.online.workspace import Workspace, get_file_version

if TYPE_CHECKING:
    from irl_planner.model.model import Model
    from irl_planner.pipeline.navigator import Navigator

_LOG = logging.getLogger(__name__)


class ModelReloader:
    """Owns the Navigator. If a new model or map is unusable, the previous one stays active."""

    def __init__(self, settings: NodeSettings, live_map: LiveMap) -> None:
        """The robot settings that are not explicit in `settings` come from each model."""
        self.navigator: Navigator | None = None
        """None until there is a map and the kernels are compiled."""
        self.model_name = ""
        """Path of the active model, or "" for the default cost."""
        self.load_count = 0
        """Number of models that have been activated."""
        self.error_message = ""
        """Error message of the last reload, or "" if it succeeded."""
        self._settings = settings
        self._live_map = live_map
        if settings.planner.model:
            self._model_path = Path(settings.planner.model).expanduser()
        else:
            self._model_path = Workspace(settings.directory).current_model
        self._reload_executor = ThreadPoolExecutor(1)
        self._replanning_executor = ThreadPoolExecutor(1)
        self._reload_future: Future[None] | None = None
        self._attempted_versions: tuple[Any, int] | None = None
        self._model_version: Any = ()  # differs from every file version, including None
        self._map_version = -1

    def reload_if_changed(self) -> None:
        """Start a background reload if the model or the map has changed and none is running."""
        versions = (get_file_version(self._model_path), self._live_map.version)
        is_idle = self._reload_future is None or self._reload_future.done()
        if versions != self._attempted_versions and is_idle:
            self._attempted_versions = versions
            self._reload_future = self._reload_executor.submit(self._update_navigator, *versions)

    def _update_navigator(self, model_version: Any, map_version: int) -> None:
        try:
            needs_map = self.navigator is None or map_version != self._map_version
            grid_map = self._live_map.build_map() if needs_map else None
            try:
                if self.navigator and grid_map:
                    self.navigator.set_map(grid_map).result()
                    self._map_version = map_version
            finally:  # the new model may accept a map that the active model rejects
                if model_version != self._model_version:
                    model = self._load_model(model_version)
                    self._activate_model(model, grid_map, model_version, map_version)
            self.error_message = ""
        except IrlPlannerError as error:
            self.error_message = str(error)
        except Exception as error:
            _LOG.exception("loading the model or the map failed")
            self.error_message = f"loading the model or the map failed: {error!r}"

    def _load_model(self, model_version: Any) -> "Model":
        # torch takes seconds to import, during which the action servers must already respond.
        from irl_planner.model.default import make_default_model
        from irl_planner.model.serialization import load_model
        from irl_planner.robots.footprint import make_footprint

        if model_version is None and not self._settings.planner.model:
            robot = self._settings.robot  # after a rollback, that of the removed model
            return replace(make_default_model(make_footprint(robot).half_width), robot=robot)
        return load_model(self._model_path)

    def _activate_model(
        self, model: "Model", grid_map: GridMap | None, model_version: Any, map_version: int
    ) -> None:
        from irl_planner.model.robot_description import resolve_settings
        from irl_planner.pipeline.navigator import Navigator

        settings = resolve_settings(self._settings, model)
        if self.navigator and settings == self._settings:
            self.navigator.set_model(model).result()
        else:
            grid_map = grid_map or self._live_map.build_map()
            if not grid_map:
                return
            navigator = Navigator(model, grid_map, settings, self._replanning_executor)
            gc.freeze()  # a full collection of all imported objects would take several ticks
            self._settings = settings
            self._map_version = map_version
            self.navigator = navigator
        self._model_version = model_version
        self.load_count += 1
        self.model_name = str(self._model_path) if model_version else ""
