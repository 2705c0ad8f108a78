"""The skeleton of the first Kinect, which MSRC-12 and ChaLearn 2013 share."""

_LIMBS = (("shoulder", "elbow", "wrist", "hand"), ("hip", "knee", "ankle", "foot"))
JOINTS = (
    *("hip_center", "spine", "shoulder_center", "head"),
    *(f"{joint}_{side}" for limb in _LIMBS for side in ("left", "right") for joint in limb),
)
CHANNELS = tuple(f"{joint}_{axis}" for joint in JOINTS for axis in "xyz")
