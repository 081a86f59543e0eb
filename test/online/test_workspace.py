"""Tests of the model history and the recordings in a workspace."""

import pytest

from irl_planner.core.errors import InputError
from irl_planner.online.workspace import Workspace, lock_recording


def test_models_roll_back_in_order_and_the_rolled_back_one_can_be_promoted_again(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.current_model.parent.mkdir()
    for content in "abc":
        workspace.candidate_model.write_text(content)
        workspace.promote_model(workspace.candidate_model)
    workspace.roll_back()
    assert workspace.current_model.read_text() == "b"
    workspace.promote_model(workspace.refused_model)
    for content in "cba":
        assert workspace.current_model.read_text() == content
        workspace.roll_back()
    assert not workspace.current_model.exists()
    with pytest.raises(InputError, match="no model to roll back"):
        workspace.roll_back()
    with pytest.raises(InputError, match="no such model"):
        workspace.promote_model(workspace.candidate_model)


def test_recordings_sort_chronologically_and_a_locked_one_is_hidden(tmp_path):
    workspace = Workspace(tmp_path)
    paths = []
    for _ in range(11):
        paths.append(workspace.make_recording_path())
        paths[-1].mkdir()
    with lock_recording(paths[-1]):
        assert workspace.list_finished_recordings() == paths[:-1]
    assert workspace.list_finished_recordings() == paths
    assert workspace.discard_recording(paths[-1]).is_dir()
    assert workspace.list_finished_recordings() == paths[:-1]
    assert workspace.make_recording_path().name.startswith("00012_")
