"""The video, decoded again, and the page in a real browser."""

import base64
import os
import subprocess

import imageio.v3 as iio
import imageio_ffmpeg
import numpy as np
import pytest

import bridge
from bridge.evaluation import make_report, write_html
from tests.evaluation.test_tournament import Auction, twos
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


def test_a_resumed_run_keeps_its_video(server, serve, tmp_path):
    serve(Lit())
    arguments = {"seeds": [4, 2], "out": tmp_path / "run", "resume": True}
    videos = [bridge.evaluate(ones, server, video=tmp_path / name, **arguments).video for name in ("a.mp4", "b.mp4")]
    assert videos[0] == videos[1] == (tmp_path / "b.mp4").read_bytes()
    assert base64.b64encode(videos[0]) in (tmp_path / "run" / "report.html").read_bytes()


def blue_and_orange_pixels(page):
    """How many a browser draws. Only the plots and the matrix have much of either."""
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync window-size=1200,1600" + " no-sandbox" * (os.geteuid() == 0)
    picture = page.with_suffix(".png")
    places = [f"--user-data-dir={page.parent / 'profile'}", f"--screenshot={picture}", page.as_uri()]
    command = [require_program("chromium"), *(f"--{flag}" for flag in flags.split()), *places]
    subprocess.run(command, check=True, capture_output=True)
    red, _, blue = np.moveaxis(iio.imread(picture)[..., :3].astype(int), -1, 0)
    return np.count_nonzero(blue > red + 70), np.count_nonzero(red > blue + 70)


def test_a_browser_draws_the_page(server, serve, tmp_path):
    serve(Lit(3))
    evaluation = bridge.evaluate(ones, server, episodes=20, baseline=zeros)
    write_html(make_report(evaluation), tmp_path / "report.html")
    assert min(blue_and_orange_pixels(tmp_path / "report.html")) > 3000


def test_a_browser_draws_a_tournaments_matrix(server, serve, tmp_path):
    serve(Auction(3))
    bridge.tournament([zeros, ones, twos], server, episodes=3, out=tmp_path)
    assert min(blue_and_orange_pixels(tmp_path / "report.html")) > 3000
