"""A two-joint arm in MuJoCo that runs at 50 Hz on the wall clock, whether or not the trainer keeps up.

    envbridge check --launch "python examples/realtime_robot.py"

For a real arm, talk to its driver where this talks to MuJoCo, and set `hardware = True`.
"""

import mujoco
import numpy as np
from gymnasium import spaces

from bridge.client import Simulator, run

MODEL = """
<mujoco>
  <option timestep="0.002" gravity="0 0 0" integrator="implicitfast"/>
  <default>
    <joint axis="0 0 1" damping="0.05"/>
    <geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0" contype="0"/>
    <velocity kv="2" ctrlrange="-3 3"/>
  </default>
  <worldbody>
    <body>
      <joint name="shoulder"/><geom/>
      <body pos="0.3 0 0"><joint name="elbow"/><geom/><site name="hand" pos="0.3 0 0"/></body>
    </body>
  </worldbody>
  <actuator><velocity joint="shoulder"/><velocity joint="elbow"/></actuator>
</mujoco>
"""
TOP_SPEED = 3.0


class Arm(Simulator):
    """Bring the hand to a target. An action is each joint's speed, and every tick costs the distance left."""

    observation_space = spaces.Box(-np.inf, np.inf, (8,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)
    max_episode_seconds = 4.0
    step_duration = 0.02
    action_timeout = 0.2

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(MODEL)
        self.data = mujoco.MjData(self.model)
        self.random = np.random.default_rng()
        self.target = np.zeros(2)

    def reset(self, agent, seed, options):
        # This may take long, say to wait for a person. The arm has been stopped already.
        if seed is not None:
            self.random = np.random.default_rng(seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = self.random.uniform(-np.pi, np.pi, 2)
        self.target = self.random.uniform(-0.4, 0.4, 2)
        mujoco.mj_forward(self.model, self.data)

    def act(self, agent, action):
        self.data.ctrl = TOP_SPEED * action

    def safe_stop(self):
        self.data.ctrl = 0

    def advance(self):
        mujoco.mj_step(self.model, self.data, round(self.step_duration / self.model.opt.timestep))

    def observe(self, agent):
        angles = self.data.qpos
        return np.concatenate([np.cos(angles), np.sin(angles), self.data.qvel, self.to_target()])

    def reward(self, agent):
        return -np.linalg.norm(self.to_target())

    def completion(self, agent):
        return bool(np.linalg.norm(self.to_target()) < 0.03)

    def to_target(self):
        return self.target - self.data.site("hand").xpos[:2]


if __name__ == "__main__":
    run(Arm())
