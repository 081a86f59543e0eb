# Merge this file into the robot's Nav2 parameters to run navigate_with_irl.xml.
bt_navigator:
  ros__parameters:
    default_nav_to_pose_bt_xml: $(find-pkg-share irl_planner)/config/nav2/navigate_with_irl.xml
    default_server_timeout: 500      # [ms]; a Python server cannot guarantee Nav2's default of 20
    wait_for_service_timeout: 10000  # [ms] for the planner node to start
