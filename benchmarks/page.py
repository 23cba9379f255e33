"""The page of `leastwise app`, in Chromium: the time from an input to the frame that shows its result.

The browser, the server and this script share the machine's cores. Each time is a median.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from common import columns, duration, markdown

import leastwise as lw

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import served

# Each of these runs in the page. It returns the seconds from an input until a part has been drawn and painted.
TIMED = """async ([part, selector, value]) => {
    const element = document.querySelector(selector);
    const drawn = new Promise((done) => document.getElementById(part).addEventListener("drawn", done, { once: true }));
    const start = performance.now();
    %s;
    await drawn;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return (performance.now() - start) / 1000;
}"""
SETTING = TIMED % 'element.value = value; element.dispatchEvent(new Event("input", { bubbles: true }))'
CLICKING = TIMED % "element.click()"
DRAGGING = TIMED % 'element.dispatchEvent(new PointerEvent("pointermove", { bubbles: true, ...value }))'


def median_of(page, script, part, inputs):
    """The median time over some pairs of a control's selector and its value."""
    times = []
    for selector, value in inputs:
        times.append(page.evaluate(script, [part, selector, value]))
        served.settle(page)
    return statistics.median(times)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    served.settle(page)


def type_formula(page, formula):
    page.get_by_role("textbox", name="Formula").fill(formula)
    served.settle(page)


def starting(browser):
    """The seconds from the command to the first page, and to the first result."""
    page = browser.new_page()
    start = time.perf_counter()
    with served.serving("example:caschool") as server:
        page.goto(server.address)
        first_page = time.perf_counter() - start
        page.get_by_role("textbox", name="Formula").fill("testscr ~ str")
        page.wait_for_selector("#estimates table")
        first_result = time.perf_counter() - start
        page.close()
    return first_page, first_result


def new_models(page, path, formula, regressors):
    """The seconds to read a file, and from a tick to the text and to the plot. No model is fitted twice."""
    start = time.perf_counter()
    page.get_by_label("Choose a file").set_input_files(path)
    page.wait_for_selector(f"#source:has-text('{path.name}')")
    reading = time.perf_counter() - start
    type_formula(page, formula)
    ticks = [(f"[data-action=toggle_regressor][value={name}]", None) for name in regressors]
    return reading, median_of(page, CLICKING, "estimates", ticks), median_of(page, CLICKING, "plot", ticks)


def report(page):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        with page.expect_download():
            page.get_by_role("button", name="Download Report").click()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def sliders(page):
    """For each scenario, the seconds for its leading slider at the usual n, and at the end of the slider of n."""
    press(page, "Experiments")
    times = {}
    for name, entry in lw.simulate().scenarios.items():
        page.get_by_role("combobox", name="Experiment").select_option(name)
        served.settle(page)
        lead, n = (f"[data-slides='lab.{name}.{key}']" for key in (entry["lead"], "n"))
        here = int(page.locator(lead).input_value())
        neighbour = here - 1 if here else 1
        usual = median_of(page, SETTING, "experiment", [(lead, neighbour), (lead, here)] * 4)
        page.locator(n).press("End")
        served.settle(page)
        times[name] = usual, median_of(page, CLICKING, "experiment", [("[data-action=new_samples]", None)] * 5)
    return times


def dragging(page):
    press(page, "The line")
    box = page.locator("#board .frame").bounding_box()
    left, top = box["x"] + 20, box["y"] + 20
    page.mouse.move(left, top)
    page.mouse.down()
    served.settle(page)
    moves = [("#board", {"clientX": left + 10 * step, "clientY": top + 7 * step}) for step in range(1, 30)]
    seconds = median_of(page, DRAGGING, "scatter", moves)
    page.mouse.up()
    return seconds


def measure():
    with served.chromium() as browser, tempfile.TemporaryDirectory() as folder:
        first_page, first_result = map(statistics.median, zip(*(starting(browser) for _ in range(3)), strict=True))
        small, large = Path(folder, "wages.csv"), Path(folder, "million.csv")
        lw.example("cps1985").write_csv(small)
        pl.DataFrame(columns(10**6, 6)).write_csv(large, float_precision=5)
        with served.serving() as server:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(server.address)
            _, text, plot = new_models(page, small, "wage ~ education", ["age", "gender", "region", "union", "married"])
            report_seconds = report(page)
            reading, large_text, large_plot = new_models(page, large, "y ~ x0", ["x1", "x2", "x3", "x4", "x5"])
            by_scenario = sliders(page)
            drag = dragging(page)

    usual, at_end = ({name: times[which] for name, times in by_scenario.items()} for which in (0, 1))
    rows = {
        "from the command to the first page": first_page,
        "to the first result": first_result,
        "a dragged point": drag,
        "a slider, in the median scenario": statistics.median(usual.values()),
        f"in the slowest, `{max(usual, key=usual.get)}`": max(usual.values()),
        f"in the slowest at the end of its slider of n, `{max(at_end, key=at_end.get)}`": max(at_end.values()),
        "a new model on 534 rows: its text": text,
        "its plot": plot,
        "its report": report_seconds,
        "a million rows of CSV: sent and read": reading,
        "a new model on them: its text": large_text,
        "and its plot": large_plot,
    }
    print({name: [round(1000 * each) for each in times] for name, times in by_scenario.items()}, file=sys.stderr)
    return markdown(["the page", "time"], [[label, duration(seconds)] for label, seconds in rows.items()])
