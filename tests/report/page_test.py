"""page_test.py SAMPLE_PAGES: opens HTML reports in Chromium. Needs Graphviz too.

Prints a line for each failed case, and then the counts.
"""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from browser import Browser

SCRIPT_NAME = "</script><script>hit=1</script>"


class PageTest(unittest.TestCase):
    folder: Path
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        subprocess.run([sys.argv[1], cls.folder], check=True)
        cls.browser = Browser(cls.folder / "profile")
        cls.addClassCleanup(cls.browser.close)

    def open(self, name: str) -> Browser:
        self.browser.open(self.folder / name)
        self.addCleanup(self.check_the_page_kept_to_itself)
        return self.browser

    def check_the_page_kept_to_itself(self) -> None:
        self.assertEqual(self.browser.evaluate("typeof hit"), "undefined")
        self.assertEqual(self.browser.events("Runtime.exceptionThrown"), [])
        self.assertEqual(self.browser.events("Log.entryAdded"), [])
        self.assertEqual(len(self.browser.events("Network.requestWillBeSent")), 1)

    def text(self, selector: str) -> str:
        return "\n".join(self.browser.each(selector))

    def search(self, query: str) -> None:
        self.browser.click("#search")
        self.browser.call("Input.insertText", text=query)
        self.browser.call("Input.dispatchKeyEvent", type="keyDown", key="Enter")

    def test_a_click_in_the_graph_shows_source_and_reasons(self) -> None:
        page = self.open("layers.html")
        self.assertEqual(self.text("#source"), "")
        page.click("#step-2 text")
        self.assertIn("__global__", self.text("#source"))
        self.assertIn("layer0.active", self.text("#details"))
        self.assertIn("no epilogue for these ops", self.text("#details"))
        self.assertEqual(page.each("tr.selected", "e.id"), ["row-2"])
        page.click("#details li button")
        self.assertIn("Step 1library", self.text("#details h2"))

    def test_repeats_are_folded_and_unfold(self) -> None:
        page = self.open("layers.html")
        self.assertIn("12 times", self.text("svg"))
        self.assertEqual(page.each("#row-5, #step-5"), [])
        page.click("tr.heading")
        page.click("#row-4")
        self.assertIn("round 2 of 12", self.text("#details"))
        self.assertIn("__global__", self.text("#source"))

    def test_search_filters_the_table_and_dims_the_graph(self) -> None:
        page = self.open("layers.html")
        self.search("LAYER7.active")
        self.assertEqual(page.each("#steps tbody tr", "e.id"), ["row-30", "row-31"])
        self.assertEqual(page.each("svg .step:not(.dimmed)", "e.id"), ["step-2", "step-3"])
        self.assertIn("Step 30", self.text("#details h2"))

    def test_steps_sort_by_measured_time(self) -> None:
        page = self.open("layers.html")
        page.click("#steps th.number")
        self.assertEqual(page.each("#steps tbody tr", "e.id")[0], "row-17")
        self.assertIn("9.0 \N{MICRO SIGN}s", self.text("#row-17"))

    def test_the_graph_pans_and_zooms(self) -> None:
        page = self.open("layers.html")
        before = page.box("#step-1")
        page.mouse("mousePressed", "#canvas", button="left", clickCount=1)
        page.mouse("mouseMoved", "#canvas", right=50, button="left")
        page.mouse("mouseReleased", "#canvas", right=50, button="left")
        self.assertAlmostEqual(page.box("#step-1")["x"], before["x"] + 50, delta=1)
        self.assertEqual(self.text("#source"), "")
        page.click("#zoom-in")
        self.assertAlmostEqual(page.box("#step-1")["width"], before["width"] * 1.4, delta=2)
        page.click("#zoom-fit")
        self.assertLessEqual(page.box("svg .graph")["height"], page.box("#canvas")["height"])

    def test_without_graphviz_it_says_so_and_has_tables_and_chart(self) -> None:
        page = self.open("no_graphviz.html")
        self.assertIn("Graphviz is not installed", self.text("#no-drawing"))
        widths = page.each(".fill", "e.getBoundingClientRect().width")
        self.assertEqual([round(width / widths[2]) for width in widths], [4, 8, 1, 2])
        self.assertIn("61", self.text("#comparison td.number"))
        page.click("#row-0")
        self.assertIn("__global__", self.text("#source"))

    def test_hostile_names_stay_text(self) -> None:
        page = self.open("hostile.html")
        page.evaluate("document.querySelector('#set-up').open = true")
        shown = ""
        for row in page.each("#steps tbody tr", "e.id"):
            page.click(f"#{row}")
            shown += self.text("#details")
        drawn = page.each("svg text")
        for name in [
            SCRIPT_NAME,
            'a"]; evil [label="b',
            "back\\N\\slash\\",
            "&lt;b&gt; & <!-- */ /*DATA*/",
            r"line\x0abreak\x0d\x1b[2J",
            r"nul\x00\x7f",
            r"bad\xff\xc3(",
        ]:
            self.assertIn(name, shown)
            self.assertIn(name, drawn)
        self.assertIn('<img src=x onerror="hit=1">', shown)
        self.assertEqual(page.evaluate("document.title"), SCRIPT_NAME)
        self.assertEqual(self.text("#comparison").count(SCRIPT_NAME), 3)
        self.assertEqual(page.each("script, img", "e.id"), ["data", ""])

    def test_json_gives_names_back(self) -> None:
        plan = json.loads((self.folder / "hostile.json").read_text(encoding="ascii"))
        self.assertEqual(plan["version"], 1)
        self.assertEqual(plan["steps"][0]["reads"][0]["name"], SCRIPT_NAME)
        names = {op["name"] for step in plan["steps"] for op in step["ops"]}
        expected = {"back\\N\\slash\\", "line\nbreak\r\x1b[2J", "nul\0\x7f", "bad\ufffd\ufffd("}
        self.assertLessEqual(expected, names)

    def test_two_thousand_steps_are_drawn_and_can_be_found(self) -> None:
        page = self.open("large.html")
        self.assertEqual(len(page.each("svg .step", "e.id")), 2000)
        self.search("value1500")
        page.click("#row-1500")
        step, canvas = page.box("#step-1500"), page.box("#canvas")
        self.assertTrue(canvas["top"] < step["top"] < step["bottom"] < canvas["bottom"])
        page.click("#step-1501")
        self.assertIn("value1501", self.text("#details"))
        self.assertIn("__global__", self.text("#source"))


def main() -> int:
    cases = unittest.defaultTestLoader.loadTestsFromTestCase(PageTest)
    result = unittest.TextTestRunner().run(cases)
    failed = {case.id() for case, _ in result.failures + result.errors}
    passed = max(result.testsRun - len(failed), 0)
    print(*sorted(failed), f"{passed} passed, {len(failed)} failed", sep="\n")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
