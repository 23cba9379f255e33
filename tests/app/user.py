"""Someone at the page, who finds its controls by their roles and labels."""

import os
import re
import subprocess
import sys
from pathlib import Path

import served
from axe_playwright_python.sync_playwright import Axe

NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?")


def numbers_in(text):
    return {number.rstrip(",") for number in NUMBER.findall(text)}


class User:
    def __init__(self, browser, server, folder, width=1440, height=900, color_scheme="light"):
        self.server = server
        self.folder = folder
        self.faults = []
        context = browser.new_context(viewport={"width": width, "height": height}, color_scheme=color_scheme)
        self.page = context.new_page()
        self.page.set_default_timeout(20_000)
        self.page.on("console", self._hear)
        self.page.on("pageerror", self.faults.append)
        self.page.on("request", self._watch)
        self.page.goto(server.address)
        self.settle()

    def _hear(self, message):
        if message.type in ("error", "warning"):
            self.faults.append(message.text)

    def _watch(self, request):
        if not request.url.startswith((f"{self.server.origin}/", "data:", "blob:")):
            self.faults.append(request.url)

    def settle(self):
        served.settle(self.page)

    def find(self, role, name):
        return self.page.get_by_role(role, name=name, exact=isinstance(name, str))

    def click(self, name, role="button"):
        self.find(role, name).click()
        self.settle()

    def unfold(self, words):
        self.page.locator("summary:visible", has_text=words).first.click()
        self.settle()

    def type(self, label, text, role="textbox"):
        box = self.find(role, label)
        box.fill(text)
        box.press("Enter")
        self.settle()

    def select(self, label, option):
        self.find("combobox", label).select_option(label=option)
        self.settle()

    def choose_file(self, path):
        self.page.get_by_label("Choose a file").set_input_files(path)
        self.settle()

    def open_example(self, name):
        self.unfold("Examples")
        self.page.locator(".menu").get_by_role("button", name=re.compile(f"^{name} ")).click()
        self.settle()

    def fit(self, example, formula):
        self.open_example(example)
        self.type("Formula", formula)

    def tick(self, column, role):
        self.click(re.compile(f"^{re.escape(column)} as {role}"), "checkbox")

    def from_menu(self, column, entry):
        self.page.get_by_label(f"More for {column}", exact=True).click()
        self.click(entry)

    def part(self, name):
        return self.page.locator(f"#{name}")

    def shown(self, part):
        """The text of a part's result, without its code."""
        return " ".join(self.part(part).locator(".result").all_inner_texts())

    @property
    def formula(self):
        return self.find("textbox", "Formula").input_value()

    def refusal_beside(self, label, role="textbox"):
        control = self.find(role, label)
        assert control.get_attribute("aria-invalid") == "true"
        return self.page.locator("#" + control.get_attribute("aria-describedby").split()[0]).inner_text()

    def download(self, name):
        with self.page.expect_download() as saving:
            self.find("button", f"Download {name}").click()
        path = self.folder / saving.value.suggested_filename
        saving.value.save_as(path)
        return path

    def run_calls(self, part):
        """Run the Python and the shell command that stand under a part, and return what each prints."""
        python, shell = (self.part(part).locator(f"code.{kind}").text_content() for kind in ("python", "shell"))
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        commands = ([sys.executable, "-c", python], ["bash", "-ec", shell])
        options = {"cwd": self.folder, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        runs = [subprocess.Popen(command, text=True, **options) for command in commands]
        printed = [run.communicate()[0] for run in runs]
        assert [run.returncode for run in runs] == [0, 0], printed
        return printed

    def paste(self, media_type):
        """What another program would get from the clipboard."""
        self.page.evaluate(
            "type => addEventListener('paste', event => pasted = event.clipboardData.getData(type))", media_type
        )
        self.page.keyboard.press("Control+V")
        return self.page.evaluate("pasted")

    def barriers(self):
        """What axe-core finds, and any sideways scrolling of the whole page."""
        violations = Axe().run(self.page).response["violations"]
        found = [(each["id"], [node["html"][:200] for node in each["nodes"][:3]]) for each in violations]
        if self.page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            found.append("The page scrolls sideways.")
        return found
