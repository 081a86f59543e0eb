# For sim.launch.py: a simulated operator demonstrates keeping right and avoiding grass.
/**:
  ros__parameters:
    use_sim_time: true
    directory: ~/.ros/irl_planner_sim  # separate from a real robot's workspace
    recorder:
      automatic: true
    simulator:
      demonstrations: 4      # set to 0 to drive manually on cmd_vel
      real_time_factor: 2.0
