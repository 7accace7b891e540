"""Finds a Chromium for the browser tests. Run as a module, it installs one if there is none."""

import contextlib
import os
import shutil
import subprocess
import sys

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome", "msedge")
MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
MISSING = "No Chromium found. Install one, or set CHROMIUM to its path."


def find_chromium():
    candidates = (os.environ.get("CHROMIUM", ""), *NAMES, MAC_CHROME)
    if found := next(filter(None, map(shutil.which, filter(None, candidates))), None):
        return found
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        return shutil.which(playwright.chromium.executable_path)


def installers():
    if shutil.which("apt-get") and os.geteuid() == 0:
        yield [["apt-get", "update", "-qq"], ["apt-get", "install", "-y", "-qq", "chromium"]]
    yield [[sys.executable, "-m", "playwright", "install", "chromium"]]


def main():
    for commands in installers():
        if find_chromium():
            return 0
        print("Installing Chromium for the browser tests", flush=True)
        with contextlib.suppress(subprocess.SubprocessError):
            for command in commands:
                subprocess.run(command, check=True, timeout=900, stdout=subprocess.DEVNULL)
    if find_chromium():
        return 0
    print(MISSING, "Until then the browser tests are skipped.")
    return 1 if os.environ.get("CI") else 0


if __name__ == "__main__":
    sys.exit(main())
