"""Drives the app as a person would, and reads the screen."""

import asyncio
import functools
import re

import numpy as np
import pytest
from attrs import evolve
from textual.widgets import Checkbox

from gpureplay.recording import grp
from gpureplay_emulator.faults.catalogue import KINDS
from gpureplay_tui.app.app import DebuggerApp
from gpureplay_tui.app.picker import SamplePicker
from gpureplay_tui.debugger.session import Session
from gpureplay_tui.sources import samples
from support.handmade import handmade
from support.networks import mnist, random_image, random_weights

SMALL, LARGE = (80, 24), (160, 48)


def synchronous(test):
    return functools.wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


def screen(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def press(pilot, *keys):
    for key in keys:
        await pilot.press(key)
        await pilot.pause()
        while pilot.app.mover.busy:
            await pilot.pause(0.01)
    await pilot.pause()
    return screen(pilot.app)


def small_app(recording=None, pace=0, **options):
    inputs = {"buf0": np.arange(16), "buf1": np.ones(16)}
    return DebuggerApp(Session(recording or handmade(), "a.grp", inputs, **options), pace=pace)


@pytest.mark.parametrize(("size", "through_file"), [(SMALL, False), (LARGE, True)])
@synchronous
async def test_the_whole_story_on_the_real_mnist(real_recording, size, through_file):
    recording = real_recording("mnist")
    if through_file:
        recording = grp.decode(grp.encode(recording))
    weights, image = random_weights(recording), random_image(recording)
    app = DebuggerApp(Session(recording, "mnist", {**weights, "image": image}), pace=0)
    async with app.run_test(size=size) as pilot:
        assert re.search(r"31:28 architecture +6 +6", await press(pilot))
        assert "job 1/23" in await press(pilot, "n", "n")

        text = await press(pilot, "2", "home")
        assert re.search(r"0xffffac000000 shader +56 KB r-x", text)
        assert "; shader at 0xffffac003700" in text
        assert re.search(r"ffffac003700 +[0-9a-f]{8} ", await press(pilot, "v"))
        assert re.search(r"descriptors +4 KB rw-", await press(pilot, "end", "up", "up", "up"))
        assert "L0000: clause" in await press(pilot, "3")

        text = await press(pilot, "1", "f", "down", "left", "left", "enter", "c")
        assert "Diverged at job 22" in text
        assert "page fault fetching code at 0xffffac00d480" in text
        assert "◀ diverged" in text
        assert "✓ reset the GPU  ▶ restore memory" in await press(pilot, "s")
        text = await press(pilot, "s")
        assert "RECOVERING, attempt 2" in text
        assert "action 0/" in text
        text = await press(pilot, "c")
        assert "RECOVERED" in text
        assert f"top classes {mnist(weights, image).argmax()} (" in text


@synchronous
async def test_stepping_by_action_job_and_cycle():
    app = small_app()
    async with app.run_test(size=SMALL) as pilot:
        assert "action 2/37  cycle 500" in await press(pilot, "s", "s")
        await press(pilot, "n", "n", *"s" * 9)
        assert re.search(r"▶\d+ wait +job interrupt", screen(app))
        position, cycle = app.state.position, app.state.cycle
        await press(pilot, ".", "m")
        assert (app.state.position, app.state.cycle) == (position, cycle + 1001)
        assert re.search(r"job slot 1 +ACTIVE", await press(pilot, "5"))
        assert "min 1, mean 16, max 31" in await press(pilot, "c", "4")
        assert "init  action 0/37  cycle 0" in await press(pilot, "r")


@pytest.mark.parametrize("kind", range(3))
@synchronous
async def test_a_persistent_fault_from_the_dialog_ends_in_giving_up(kind):
    app = small_app()
    async with app.run_test(size=SMALL) as pilot:
        await press(pilot, "f", *["down"] * kind, "right", "p")
        assert app.screen.query_one(Checkbox).value
        text = await press(pilot, "enter", *"ccccc", "6")
        assert "Gave up after 4 attempts at job 1" in text
        assert f"{list(KINDS)[kind]}@job=1,persistent struck" in text
        assert "FINISHED" in await press(pilot, "x", "r", "c")


@synchronous
async def test_expected_stands_beside_actual_field_by_field():
    async with small_app(faults=["core-offline@job=0"]).run_test(size=LARGE) as pilot:
        text = await press(pilot, "c")
        assert re.search(r"17 slot 1 failed +0 +1 ◀", text)
        assert re.search(r"SHADER_READY_LO +0x7f", text)


@synchronous
async def test_keys_answer_while_it_runs_and_escape_interrupts():
    app = small_app(faults=["job-hang@job=1"], pace=600)
    async with app.run_test(size=SMALL) as pilot:
        await press(pilot, "c")
        await pilot.press("c", "6")
        while "RECOVERING" not in screen(app):
            await pilot.pause(0.01)
        assert app.mover.busy
        assert "reset the GPU" in screen(app)
        await press(pilot, "escape")
        assert not app.state.done


@synchronous
async def test_the_mouse_selects_and_a_double_click_runs_there():
    app = small_app()
    async with app.run_test(size=LARGE) as pilot:
        await pilot.click("JobList", offset=(5, 2))
        assert re.search(r"JS1_COMMAND_NEXT +0x18e0", await press(pilot))
        await pilot.double_click("ActionList", offset=(5, 3))
        await press(pilot, "z")
        assert app.state.position == app.query_one("ActionList").cursor > 0
        await pilot.click("#tab-gpu")
        assert "8 powered" in await press(pilot)


@synchronous
async def test_the_panes_fold_and_unfold_with_the_terminal():
    app = small_app()
    async with app.run_test(size=LARGE) as pilot:
        for size, both in ((SMALL, False), (LARGE, True), ((30, 8), False), (LARGE, True)):
            await pilot.resize_terminal(*size)
            text = await press(pilot, "z")
            assert ("Regions" in text and "Actions" in text) is both


@synchronous
async def test_help_the_palette_and_a_wrong_job_number():
    app = small_app()
    async with app.run_test(size=SMALL) as pilot:
        assert "Inject a fault into a job" in await press(pilot, "?")
        await press(pilot, "escape", "ctrl+p", *"continue")
        while "Run to the next divergence" not in screen(app):
            await pilot.pause(0.01)
        await press(pilot, "enter")
        while not app.state.done:
            await pilot.pause(0.01)
        await press(pilot, "f", "tab", "9", "enter")
        assert any("names no job" in note.message for note in app._notifications)


@synchronous
async def test_text_from_a_file_stays_text():
    recording, name = handmade(), "[/x][b]\x1b[2J"
    recording = evolve(
        recording,
        jobs=tuple(evolve(job, name="[/x]\x07") for job in recording.jobs),
        buffers=(*recording.buffers[:2], evolve(recording.buffers[2], name=name)),
    )
    async with small_app(recording).run_test(size=LARGE) as pilot:
        text = await press(pilot, "c", "4")
        assert text.count("[/x][b]\\x1b[2J") >= 4
        assert "[/x]\\x07" in text
        assert text.replace("\n", "").isprintable()


@synchronous
async def test_the_picker_offers_every_sample():
    app = SamplePicker()
    async with app.run_test(size=SMALL) as pilot:
        await pilot.pause()
        assert all(name in screen(app) for name in ("vecadd", *samples()))
        await pilot.press("down", "enter")
    assert app.return_value == list(samples())[1]
