"""A test substitute for ros_gz_bridge, which is packaged only in ROS distributions.

It reads the same configuration file. It also publishes the collision names of each bumper contact
on /contacts.
"""

import array
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

import rclpy
import yaml
from geometry_msgs.msg import TransformStamped
from std_msgs.msg import String

sys.path.append(os.environ["GAZEBO_SITE_PACKAGES"])
transport = import_module("gz.transport")


def import_gazebo_type(type_name):
    """Return the class of a Gazebo message type such as "gz.msgs.Pose_V"."""
    class_name = type_name.rpartition(".")[2]
    camel_case = class_name.replace("_", "")
    snake_case = "".join(f"_{char}" if char.isupper() else char for char in camel_case).lower()[1:]
    module_name = snake_case.replace("laser_scan", "laserscan")
    return getattr(import_module(f"gz.msgs.{module_name}_pb2"), class_name)


def import_ros_type(type_name):
    """Return the class of a ROS message type such as "nav_msgs/msg/Odometry"."""
    package, _, class_name = type_name.split("/")
    return getattr(import_module(f"{package}.msg"), class_name)


def copy_fields(source, target, fields="xyz"):
    for field in fields:
        setattr(target, field, getattr(source, field))


def copy_header(source, target):
    frames = {entry.key: entry.value[0] for entry in source.header.data}
    target.header.stamp.sec = source.header.stamp.sec
    target.header.stamp.nanosec = source.header.stamp.nsec
    target.header.frame_id = frames["frame_id"]
    if hasattr(target, "child_frame_id"):
        target.child_frame_id = frames["child_frame_id"]


def copy_twist(source, target):
    copy_fields(source.linear, target.linear)
    copy_fields(source.angular, target.angular)


def copy_clock(source, target):
    target.clock.sec = source.sim.sec
    target.clock.nanosec = source.sim.nsec


def copy_odometry(source, target):
    copy_header(source, target)
    copy_fields(source.pose.position, target.pose.pose.position)
    copy_fields(source.pose.orientation, target.pose.pose.orientation, "xyzw")
    copy_twist(source.twist, target.twist.twist)


def copy_transforms(source, target):
    for pose in source.pose:
        stamped = TransformStamped()
        copy_header(pose, stamped)
        copy_fields(pose.position, stamped.transform.translation)
        copy_fields(pose.orientation, stamped.transform.rotation, "xyzw")
        target.transforms.append(stamped)


def copy_scan(source, target):
    copy_header(source, target)
    copy_fields(source, target, ("angle_min", "angle_max", "range_min", "range_max"))
    target.angle_increment = source.angle_step
    target.ranges = array.array("f", source.ranges)


COPY_FUNCTIONS = {
    ("rosgraph_msgs/msg/Clock", "gz.msgs.Clock"): copy_clock,
    ("nav_msgs/msg/Odometry", "gz.msgs.Odometry"): copy_odometry,
    ("tf2_msgs/msg/TFMessage", "gz.msgs.Pose_V"): copy_transforms,
    ("sensor_msgs/msg/LaserScan", "gz.msgs.LaserScan"): copy_scan,
    ("geometry_msgs/msg/Twist", "gz.msgs.Twist"): copy_twist,
}


def bridge_topic(ros_node, gazebo_node, topic_name, ros_type_name, gz_type_name, direction):
    """Forward one topic. The last four parameters are the keys of an entry in bridge.yaml."""
    ros_type = import_ros_type(ros_type_name)
    gazebo_type = import_gazebo_type(gz_type_name)
    copy_message = COPY_FUNCTIONS[ros_type_name, gz_type_name]

    def make_forwarder(publisher, target_type):
        def forward_message(source):
            target = target_type()
            copy_message(source, target)
            publisher.publish(target)

        return forward_message

    if direction == "GZ_TO_ROS":
        publisher = ros_node.create_publisher(ros_type, topic_name, 10)
        gazebo_node.subscribe(gazebo_type, topic_name, make_forwarder(publisher, ros_type))
    elif direction == "ROS_TO_GZ":
        publisher = gazebo_node.advertise(topic_name, gazebo_type)
        callback = make_forwarder(publisher, gazebo_type)
        ros_node.create_subscription(ros_type, topic_name, callback, 10)
    else:
        raise ValueError(f"direction is '{direction}'; expected GZ_TO_ROS or ROS_TO_GZ")


def main(config_file):
    rclpy.init()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    ros_node = rclpy.create_node("bridge")
    gazebo_node = transport.Node()
    for entry in yaml.safe_load(Path(config_file).read_text()):
        bridge_topic(ros_node, gazebo_node, **entry)
    contact_publisher = ros_node.create_publisher(String, "/contacts", 10)

    def on_contacts(message):
        for contact in message.contact:
            names = f"{contact.collision1.name} {contact.collision2.name}"
            contact_publisher.publish(String(data=names))

    gazebo_node.subscribe(import_gazebo_type("gz.msgs.Contacts"), "/bumper", on_contacts)
    rclpy.spin(ros_node)


if __name__ == "__main__":
    main(sys.argv[1])
