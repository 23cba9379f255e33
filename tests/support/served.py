"""The real command `leastwise app`, run for a test or a benchmark, and a browser for its page."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome", "chrome"))), None)


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    token: str

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def address(self):
        return f"{self.origin}/#{self.token}"

    def interrupt(self, how=signal.SIGINT):
        """End it as Ctrl-C does, and return what it wrote to standard error."""
        self.process.send_signal(how)
        return self.process.communicate(timeout=30)[1]


@contextmanager
def serving(*words, browser=False, environment=None, **options):
    command = [sys.executable, "-m", "leastwise", "app", *map(str, words), *([] if browser else ["--no-browser"])]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | (environment or {}), **pipes, **options) as process:
        try:
            printed = re.search(r"http://127\.0\.0\.1:(\d+)/#(\S+)", process.stdout.readline())
            assert printed, process.stderr.read()
            yield Server(process, int(printed[1]), printed[2])
        finally:
            process.terminate()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        yield browser
        browser.close()


def settle(page):
    """Wait until the page has nothing more to ask for."""
    from playwright.sync_api import expect

    expect(page.locator("[aria-pressed=true]").first).to_be_attached(timeout=30_000)
    expect(page.locator("body.working, [aria-busy=true]")).to_have_count(0, timeout=60_000)
