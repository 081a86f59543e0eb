<!-- Behaviour tree for bt_navigator that calls irl_planner's actions and replans at 1 Hz.
     It has no retry node, because a retry would resume driving after an operator takeover. -->
<root BTCPP_format="4" main_tree_to_execute="MainTree">
  <BehaviorTree ID="MainTree">
    <PipelineSequence name="NavigateWithReplanning">
      <RateController hz="1.0">
        <ComputePathToPose goal="{goal}" path="{path}" server_name="irl_planner/compute_path_to_pose"/>
      </RateController>
      <FollowPath path="{path}" server_name="irl_planner/follow_path"/>
    </PipelineSequence>
  </BehaviorTree>
</root>
