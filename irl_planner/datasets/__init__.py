"""Loading of demonstrations from bags and scenes.

`sources.load_demos` is the entry point. `scenes` reads CSV tracks. `bags` reads ROS bags, whose
continuous drives `segmentation` splits into goal-directed segments.
"""
