# For gazebo.launch.py: a simulated operator demonstrates keeping right in corridor.sdf.
/**:
  ros__parameters:
    use_sim_time: true
    directory: ~/.ros/irl_planner_gazebo  # separate from a real robot's workspace
    recorder:
      automatic: true
    simulator:
      demonstrations: 3  # set to 0 to drive manually on cmd_vel
      corridors: ["6,0,8,2.6,0"]
      laser: 0.1,0,0.25
