# Copy and edit this file, and pass it as params_file:=FILE. All nodes read the same file.
# The values are examples; docs/settings.md lists every setting with its default.
/**:
  ros__parameters:
    directory: ~/.ros/irl_planner  # workspace that contains recordings/ and models/

    robot:
      robot_radius: 0.22  # circumscribed radius [m]
      vx_max: 0.25        # keep it low until the first goals have succeeded [m/s]
      vx_min: 0.0         # 0 disables reversing, which needs a rear-facing sensor [m/s]
      wz_max: 1.0         # [rad/s]
      ax_min: -0.5        # deceleration that the robot actually achieves [m/s²]
      # motion_model: omni
      # footprint: "[[0.3, 0.2], [0.3, -0.2], [-0.3, -0.2], [-0.3, 0.2]]"

    frames:
      robot_base_frame: base_link

    topics:
      scan: scan
      odom: odom
      cmd_vel: cmd_vel         # with twist_mux, its navigation input, such as nav_vel
      teleop: cmd_vel_teleop   # with twist_mux, its joystick input, such as joy_vel
      # cloud: points
      # layers: ["people=/people_grid"]

    # The robot stops if the scan is older than this [s]. Raise it for a lidar of 5 Hz or less.
    # control:
    #   scan_timeout: 0.4

    recorder:
      automatic: false   # true records whenever the operator drives, without a button press
      record_button: 0   # index into Joy.buttons: press to start, again to stop
      discard_button: 1

    # training:
    #   method: learch
