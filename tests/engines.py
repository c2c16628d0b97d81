"""Chromium, Firefox and WebKit, driven by Selenium. A test skips one that is not installed."""

import contextlib
import functools
import os
import shutil
import subprocess
import threading
import time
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
# It goes before a page's own scripts.
WATCHER = """<script>
var problems = [];
addEventListener("error", event => problems.push(event.message));
addEventListener("unhandledrejection", event => problems.push(String(event.reason)));
addEventListener("securitypolicyviolation", event => problems.push(event.blockedURI));
</script>"""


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
            command = [program, "-displayfd", "1", "-nolisten", "tcp"]
            command += ["-screen", "0", "1920x1200x24"]
            screen = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            stack.enter_context(screen)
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


class Tab:
    """A page that charrnn wrote, as a person uses it. Elements are named by CSS selectors."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, file, size=None, sandbox=None):
        """With a size, it is in a frame, since no window is as narrow as a phone."""
        path = Path(file).resolve()
        path.write_text(path.read_text("utf-8").replace("<title>", WATCHER + "<title>", 1), "utf-8")
        if size:
            frame = '<iframe src="{}" width={} height={} '.format(path.name, *size)
            frame += f'sandbox="{sandbox}"' if sandbox else ""
            (path := path.with_name("frame.html")).write_text(frame + "></iframe>")
        self.driver.get(path.as_uri())
        if size:
            self.driver.switch_to.frame(0)
        self.settle()

    def reload(self):
        self.check()
        self.driver.refresh()
        self.settle()

    def run(self, script, *arguments):
        one = "const one = selector => document.querySelector(selector);"
        return self.driver.execute_script(one + script, *arguments)

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not self.run(f"return Boolean({condition})"):
            assert time.monotonic() < deadline and self.run("return problems") == [], condition
            time.sleep(0.03)

    def settle(self):
        self.wait_until("!one('[aria-busy=true], #prompt[readonly]')")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def type(self, selector, *keys):
        self.find(selector).send_keys(*keys)
        self.settle()

    def set(self, selector, value):
        """All at once, as by pasting."""
        self.run(
            """const [box, value] = [one(arguments[0]), arguments[1]];
            box.value = value;
            for (const name of ["input", "change"]) box.dispatchEvent(new Event(name));""",
            selector,
            value,
        )
        self.settle()

    def value(self, selector):
        return self.run("return one(arguments[0]).value", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)"
        return self.run(script, selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def box(self, selector):
        return self.run("return one(arguments[0]).getBoundingClientRect().toJSON()", selector)

    def check(self):
        """The page has made no error and no request, and has taken no text for markup."""
        assert self.run("return problems") == []
        assert self.run("return performance.getEntriesByType('resource').length") == 0
        assert not self.run("return 'ran' in window || document.images.length")


@pytest.fixture(scope="module")
def drivers():
    """Starts each engine when it is first asked for, and keeps it for the other tests."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda engine: stack.enter_context(browser(engine)))


@pytest.fixture
def engine():
    """For a test that does not ask for `every_engine`."""
    return "chromium"


@pytest.fixture
def tab(drivers, engine):
    tab = Tab(drivers(engine))
    yield tab
    tab.check()
    tab.run("dispatchEvent(new Event('pagehide'))")  # A page stores its work as it is left.
    tab.run("try { localStorage.clear(); sessionStorage.clear(); } catch {}")
