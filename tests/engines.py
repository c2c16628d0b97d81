"""Chromium, Firefox and WebKit, driven by Selenium. A test skips one that is not installed."""

import contextlib
import functools
import os
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

# Each engine needs these programs.
PROGRAMS = {
    "chromium": ["chromedriver", "chromium"],
    "firefox": ["geckodriver", "firefox-esr"],
    "webkit": ["WebKitWebDriver", "Xvfb"],
}
every_engine = pytest.mark.parametrize("engine", PROGRAMS)


@contextlib.contextmanager
def browser(engine, size=(1280, 800), downloads=None):
    """A Selenium driver with a new profile. Chromium and Firefox save files in `downloads`."""
    webdriver = pytest.importorskip("selenium.webdriver")
    driver_path, program = map(shutil.which, PROGRAMS[engine])
    if not (driver_path and program):
        pytest.skip(f"needs {' and '.join(PROGRAMS[engine])}")
    folder = str(Path(downloads or ".").resolve())
    with contextlib.ExitStack() as stack:
        if engine == "chromium":
            options = webdriver.ChromeOptions()
            options.binary_location = program
            options.add_argument("--headless")
            options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            if os.geteuid() == 0:  # Chromium has no sandbox for root.
                options.add_argument("--no-sandbox")
            options.add_experimental_option("prefs", {"download.default_directory": folder})
            driver = webdriver.Chrome(options, webdriver.ChromeService(driver_path))
        elif engine == "firefox":
            options = webdriver.FirefoxOptions()
            options.binary_location = program
            options.add_argument("-headless")
            options.set_preference("network.dns.disabled", True)
            options.set_preference("browser.download.folderList", 2)
            options.set_preference("browser.download.dir", folder)
            driver = webdriver.Firefox(options, webdriver.FirefoxService(driver_path))
        else:  # It has no headless mode, so it gets a screen of its own.
            screen = stack.enter_context(
                subprocess.Popen(
                    [
                        program,
                        "-displayfd",
                        "1",
                        "-nolisten",
                        "tcp",
                        "-screen",
                        "0",
                        "1920x1200x24",
                    ],
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            stack.callback(screen.terminate)
            env = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
            service = webdriver.WebKitGTKService(driver_path, env=env)
            driver = webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service)
        stack.callback(driver.quit)
        driver.set_script_timeout(180)
        if engine != "webkit":  # With no window manager, it would wait for ever.
            driver.set_window_size(*size)
        yield driver


class PlainHost(SimpleHTTPRequestHandler):
    """It knows only the commonest types of file."""

    def guess_type(self, path):
        types = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
        return types.get(Path(path).suffix, "application/octet-stream")

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def served(folder, host=PlainHost):
    """Yields the address at which this folder is served."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(host, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
