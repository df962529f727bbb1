"""Drives the terminal view, and reads its screen."""

import asyncio
import time

from lorenz.cli.top.app import TopApp


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def see(app, *texts, without=None):
    deadline = time.monotonic() + 60
    while True:
        shown = screen_text(app)
        assert "\x1b" not in shown
        if all(text in shown for text in texts) and not (without and without in shown):
            return
        assert time.monotonic() < deadline, f"{texts}, without {without}, not in:\n{shown}"
        await asyncio.sleep(0.05)


def drive(find_daemon, story, size=(150, 40)):
    async def run():
        app = TopApp(find_daemon)
        async with app.run_test(size=size) as pilot:
            await story(app, pilot)
        return app

    return asyncio.run(run())
