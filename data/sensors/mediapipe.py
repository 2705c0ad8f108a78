"""The channels of MediaPipe's hand, pose and Holistic models, as arrays usually hold them."""

_FINGERS = [f"{finger}_{joint}" for finger in ("thumb", "index", "middle", "ring", "pinky") for joint in range(1, 5)]
_HAND = ["wrist", *_FINGERS]
_FACE = ["nose", *(f"{side}_eye{part}" for side in ("left", "right") for part in ("_inner", "", "_outer"))]
_PAIRS = [
    "ear",
    "mouth",
    "shoulder",
    "elbow",
    "wrist",
    "pinky",
    "index",
    "thumb",
    "hip",
    "knee",
    "ankle",
    "heel",
    "toe",
]
_POSE = [*_FACE, *(f"{side}_{part}" for part in _PAIRS for side in ("left", "right"))]
_HANDS = [f"{side}_hand_{point}" for side in ("left", "right") for point in _HAND]


def _channels(points: list[str], parts: str = "x y z") -> list[str]:
    return [f"{point}_{part}" for point in points for part in parts.split()]


_SEEN, _MESH = _channels(_POSE, "x y z visibility"), [f"face_{index}" for index in range(468)]
# The points of each layout, as an array `[frames, points, values]` may have them.
POINTS = {"hand": [_HAND, _HANDS], "pose": [_POSE], "holistic": [_POSE + _MESH + _HANDS, _POSE + _HANDS]}
# And its flat forms, which differ in their number of channels.
LAYOUTS = {
    "hand": [_channels(_HAND), _channels(_HAND, "x y"), _channels(_HANDS)],
    "pose": [_SEEN, _channels(_POSE), _channels(_POSE, "x y")],
    "holistic": [
        _SEEN + _channels(_MESH + _HANDS),
        _channels(_POSE + _MESH + _HANDS),
        _SEEN + _channels(_HANDS),
        _channels(_POSE + _HANDS),
    ],
}
# Words of the points that say little of a gesture, and would outnumber those that do.
FACE = {"face", "eye", "ear", "mouth"}
# With both hands' own points, these are repeated there or are seldom in view.
BESIDE_HANDS = {"pinky", "index", "thumb", "hip", "knee", "ankle", "heel", "toe"}
