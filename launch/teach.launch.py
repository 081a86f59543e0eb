"""Start the recorder, the learner and the planner on a robot that has a map and is localised."""

from irl_planner.ros.launching import make_launch_description


def generate_launch_description():
    return make_launch_description(["recorder", "learner", "planner"])
