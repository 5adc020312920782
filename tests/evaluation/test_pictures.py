"""The video, decoded again, and the page in a real browser."""

import os
import subprocess

import imageio.v3 as iio
import imageio_ffmpeg
import numpy as np
import pytest

import bridge
from bridge.evaluation import make_report, write_html
from tests.support.running import require_program
from tests.support.seeded_worlds import Dice, length_of, ones, zeros

pytestmark = pytest.mark.heavy


class Lit(Dice):
    """Each agent's picture has odd sides. Its red is 20 times its step, and its green 20 times its seed."""

    render_modes = ("rgb_array",)

    def render(self, mode):
        colours = np.stack([self.step, self.seed, 0 * self.seed], axis=1) * 20
        return [np.full((33, 47, 3), colour, np.uint8) for colour in colours]


def test_the_video_has_every_frame_of_the_first_episode(server, serve, tmp_path):
    serve(Lit(3))
    bridge.evaluate(ones, server, episodes=6, seed=4, baseline=zeros, video=tmp_path / "first.mp4")
    details, *frames = imageio_ffmpeg.read_frames(tmp_path / "first.mp4")
    assert (details["size"], details["fps"]) == ((48, 34), 2)
    colours = [np.frombuffer(frame, np.uint8).reshape(-1, 3).mean(axis=0) for frame in frames]
    np.testing.assert_allclose(colours, [[20 * step, 80, 0] for step in range(length_of(4) + 1)], atol=5)


def test_a_browser_draws_the_page(server, serve, tmp_path):
    serve(Lit(3))
    evaluation = bridge.evaluate(ones, server, episodes=20, baseline=zeros)
    write_html(make_report(evaluation), page := tmp_path / "report.html")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync window-size=1200,1400" + " no-sandbox" * (os.geteuid() == 0)
    places = [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}", page.as_uri()]
    command = [require_program("chromium"), *(f"--{flag}" for flag in flags.split()), *places]
    subprocess.run(command, check=True, capture_output=True)
    red, _, blue = np.moveaxis(iio.imread(tmp_path / "page.png")[..., :3].astype(int), -1, 0)
    # Only the plots have this much of the policy's blue and the baseline's orange.
    assert min(np.count_nonzero(blue > red + 80), np.count_nonzero(red > blue + 80)) > 3000
