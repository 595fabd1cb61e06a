"""Create arena.png: the voter's page, on an image that is drawn here. Needs chromium on PATH."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw
from playwright.sync_api import expect, sync_playwright

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from support.arena_server import ArenaServer, launch_chromium
from support.arena_study import write_study

CAPTIONS = (
    "A flat illustration of a coast at sunset. On the right, a white lighthouse with two red "
    "bands stands on a dark green headland, its lamp lit.\n\nA small boat with two white sails "
    "and a red hull is on the left. The pale sun is half below the horizon, and three birds fly "
    "in the orange sky.",
    "This peaceful scene shows a striped lighthouse that watches over a calm blue sea as the sun "
    "goes down.\n\nTwo sailing boats head for the harbour, where a keeper waves from the door of "
    "his cottage. Gulls circle overhead among soft clouds, which gives the picture a warm and "
    "nostalgic mood.",
)


def draw_lighthouse():
    image = Image.new("RGB", (1600, 1200))
    draw = ImageDraw.Draw(image)
    for y in range(760):
        draw.line([(0, y), (1600, y)], (238 + y // 50, 140 + y // 10, 110 + y // 25))
    draw.ellipse([620, 620, 900, 900], "#fff3cf")
    draw.rectangle([0, 760, 1600, 1200], "#2f6690")
    for index in range(5):
        draw.rounded_rectangle(
            [640 + 20 * index, 785 + 36 * index, 880 - 20 * index, 795 + 36 * index], 5, "#f6d9a6"
        )
    draw.ellipse([930, 800, 2100, 1700], "#24483c")
    for index, colour in enumerate(["#fbf7ef", "#c8402f"] * 2 + ["#fbf7ef"]):
        top, half = 370 + 100 * index, 50 + 8 * index
        left, right = 1330 - half, 1330 + half
        draw.polygon(
            [(left, top), (right, top), (right + 8, top + 100), (left - 8, top + 100)], colour
        )
    draw.rectangle([1292, 280, 1368, 355], "#ffe66b")
    draw.rectangle([1262, 352, 1398, 372], "#2b2d42")
    draw.polygon([(1272, 282), (1388, 282), (1330, 220)], "#2b2d42")
    draw.polygon([(200, 960), (480, 960), (435, 1015), (245, 1015)], "#c8402f")
    draw.polygon([(335, 660), (335, 945), (205, 945)], "#fbf7ef")
    draw.polygon([(350, 720), (350, 945), (465, 945)], "#fbf7ef")
    for x, y in ((420, 260), (560, 190), (620, 320)):
        draw.arc([x - 60, y, x + 4, y + 50], 210, 345, "#2b2d42", 6)
        draw.arc([x - 4, y, x + 60, y + 50], 195, 330, "#2b2d42", 6)
    return image.reduce(2)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory, sync_playwright() as driver:
        directory = Path(temporary_directory)
        write_study(
            directory, [("coast", f"model-{index}", text) for index, text in enumerate(CAPTIONS)]
        )
        draw_lighthouse().save(directory / "images" / "coast.png")
        with ArenaServer(directory) as server:
            browser = launch_chromium(driver)
            page = browser.new_page(viewport={"width": 1280, "height": 680})
            page.goto(server.voter_link)
            expect(page.get_by_role("button", name="Tie")).to_be_enabled()
            page.screenshot(path=Path(__file__).with_name("arena.png"))
