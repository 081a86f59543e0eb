"""The learner node: trains on the recordings in a worker process, and manages the current model."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from nav_msgs.msg import OccupancyGrid
from std_msgs.msg import Float32
from visualization_msgs.msg import Marker

from irl_planner.core.errors import InputError
from irl_planner.model.archive import read_metadata
from irl_planner.online.acceptance import AcceptanceResult
from irl_planner.online.jobs import train_candidate, update_masks
from irl_planner.online.worker import Worker
from irl_planner.ros import topics
from irl_planner.ros.base_node import ERROR, OK, WARN, IrlNode
from irl_planner.ros.mask_publisher import MaskPublisher
from irl_planner.ros.message_builders import make_header, make_line_marker, make_occupancy_grid

_READ_ONLY_SECTIONS = ("directory", "device", "topics", "frames", "robot", "planning")
_DYNAMIC_SECTIONS = ("learner", "training", "sources")
_WORKER_POLL_PERIOD = 0.1  # [s]
_WORKSPACE_POLL_PERIOD = 1.0  # [s]
_DEMONSTRATION_COLOUR = 0.1, 0.8, 0.2, 0.9  # RGBA: green
_DEMONSTRATION_LINE_WIDTH = 0.04  # [m]


class LearnerNode(IrlNode):
    """Runs training jobs, and activates the models that pass the acceptance check.

    Only this process replaces the current model, and it does so with one atomic rename.
    """

    def __init__(self) -> None:
        super().__init__("irl_learner", _READ_ONLY_SECTIONS + _DYNAMIC_SECTIONS, _DYNAMIC_SECTIONS)
        self._worker = Worker(self.settings.learner.niceness)
        self._mask_publisher = MaskPublisher(self, self._worker)
        self._progress_publisher = self.create_publisher(Float32, "~/progress", 10)
        self._cost_publisher = self.create_publisher(OccupancyGrid, "~/cost", topics.LATCHED_QOS)
        self._demonstrations_publisher = self.create_publisher(
            Marker, "~/demonstrations", topics.LATCHED_QOS
        )
        self._attempted_training_sets = self._read_saved_training_sets()
        """Lists of recording names that do not trigger automatic training again."""
        self._previous_recording_sizes: dict[Path, int] | None = None
        self._finished_job_count = 0
        self._training_step = ""
        self.create_trigger_service("train", self._start_training)
        self.create_trigger_service("cancel", self._cancel_training)
        self.create_trigger_service("force", self._force_refused_model)
        self.create_trigger_service("roll_back", self._roll_back_model)
        self.create_steady_timer(_WORKER_POLL_PERIOD, self._poll_worker)
        self.create_steady_timer(_WORKSPACE_POLL_PERIOD, self._schedule_jobs)
        self.set_status(OK, f"idle; watching {self.workspace.recordings}")

    def get_diagnostic_values(self) -> dict[str, Any]:
        """Return the training progress and the state of the Nav2 masks."""
        return {
            "step": self._training_step if self._is_training() else "",
            "training_jobs": self._finished_job_count,
            "mask_problem": self._mask_publisher.error,
            "cost_travel_multiplier": self._mask_publisher.cost_travel_multiplier or "",
        }

    def close(self) -> None:
        """Stop the worker process."""
        self._worker.stop_process()

    def _is_training(self) -> bool:
        return self._worker.job is train_candidate

    def _start_training(self) -> str:
        if self._is_training():
            raise InputError("already training; call ~/cancel first")
        recordings = self.workspace.list_finished_recordings()
        if not recordings:
            raise InputError(
                f"{self.workspace.recordings} contains no recordings; record a demonstration first"
            )
        self._attempted_training_sets = [[path.name for path in recordings]]
        self._training_step = "starting"
        self._worker.start_job(train_candidate, self.settings, recordings)
        training = self.settings.training
        return self.set_status(
            OK, f"training {training.model} with {training.method} on {len(recordings)} recordings"
        )

    def _cancel_training(self) -> str:
        if not self._is_training():
            raise InputError("no training job is running")
        self._worker.stop_process()
        return self.set_status(OK, "cancelled training; the current model is unchanged")

    def _force_refused_model(self) -> str:
        self.workspace.promote_model(self.workspace.refused_model)
        return self._finish_manual_change("forced the refused model")

    def _roll_back_model(self) -> str:
        self.workspace.roll_back()
        target = "the previous model" if self.workspace.current_model.exists() else "no model"
        return self._finish_manual_change(f"rolled back to {target}")

    def _finish_manual_change(self, message: str) -> str:
        """Report `message`, and cancel training, which would compare against the replaced model."""
        if self._is_training():
            self._worker.stop_process()
            message += ", and cancelled training"
        return self.set_status(OK, message)

    def _schedule_jobs(self) -> None:
        if self._is_training():
            return
        with suppress(FileNotFoundError):  # a recording was discarded during the directory scan
            self._train_if_recordings_changed()
        self._mask_publisher.request_update()

    def _train_if_recordings_changed(self) -> None:
        sizes = {path: _measure_size(path) for path in self.workspace.list_finished_recordings()}
        # A bag that is being copied in still grows, so wait for two polls with equal sizes.
        is_stable = sizes == self._previous_recording_sizes
        self._previous_recording_sizes = sizes
        names = [path.name for path in sizes]
        is_new = bool(names) and names not in self._attempted_training_sets
        if is_new and is_stable and self.settings.learner.automatic and not self._worker.job:
            with suppress(InputError):
                self._start_training()

    def _poll_worker(self) -> None:
        job = self._worker.job  # `poll_events` resets it when the job ends
        for event, *values in self._worker.poll_events():
            if job is update_masks:
                self._mask_publisher.on_job_finished(event, *values)
            else:
                self._on_training_event(event, *values)

    def _on_training_event(self, event: str, *values: Any) -> None:
        header = make_header(self.get_time(), self.settings.frames.global_frame)
        if event == "progress":
            task, completed, total = values
            self._training_step = f"{task} {completed}/{total}"
            if task == "learning":
                self._progress_publisher.publish(Float32(data=completed / total))
        elif event == "cost":
            grid, heat_map = values
            self._cost_publisher.publish(make_occupancy_grid(header, grid, heat_map))
        elif event == "demonstrations":
            self._demonstrations_publisher.publish(
                make_line_marker(
                    header, values[0], _DEMONSTRATION_COLOUR, _DEMONSTRATION_LINE_WIDTH
                )
            )
        elif event == "failed":
            self._finished_job_count += 1
            self.set_status(ERROR, f"training failed; the current model is unchanged: {values[0]}")
        else:
            self._finished_job_count += 1
            self._apply_acceptance_result(values[0])

    def _apply_acceptance_result(self, result: AcceptanceResult) -> None:
        workspace = self.workspace
        try:
            self._progress_publisher.publish(Float32(data=1.0))
            if result.accepted:
                workspace.promote_model(workspace.candidate_model)
                self.set_status(OK, f"accepted the new model: {result.reason}")
            else:
                workspace.candidate_model.replace(workspace.refused_model)
                self.set_status(
                    WARN, f"refused the new model: {result.reason}; call ~/force to activate it"
                )
        except (InputError, OSError) as error:
            self.set_status(
                ERROR, f"cannot store the new model; the current model is unchanged: {error}"
            )

    def _read_saved_training_sets(self) -> list[list[str]]:
        """Return the recording names stored in the current model and in the refused model."""
        training_sets = []
        for path in (self.workspace.current_model, self.workspace.refused_model):
            with suppress(InputError, KeyError):
                training_sets.append(read_metadata(path)["metadata"]["recordings"])
        return training_sets


def _measure_size(path: Path) -> int:
    """Return the size [bytes] of the file or directory tree `path`."""
    return sum(entry.stat().st_size for entry in (path, *path.rglob("*")))
