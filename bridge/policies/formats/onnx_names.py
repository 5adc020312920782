"""The names in an ONNX policy. docs/reference/policy-files.md says what each holds."""

OBSERVATION = "observation"
ACTION = "action"
MASK = "action_mask"
EPISODE_START = "episode_start"
STATE_IN = "state_in"
STATE_OUT = "state_out"

VERSION = 2
VERSION_FIELD = "envbridge_format"
BOUNDS_FIELD = "envbridge_action_bounds"
