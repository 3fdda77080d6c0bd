"""A box as a person sees it: close up, or in its scene among the other boxes."""

from PIL import Image, ImageDraw

from dmlp_cli.data.images.crops import Crop
from dmlp_cli.data.images.scenes import scene_of
from dmlp_cli.specs import ValueRange

CONTEXT = 0.35
OWN, SHADOW, FAINT = (255, 214, 0, 255), (0, 0, 0, 200), (255, 255, 255, 130)
# Small pictures are enlarged to this before they are drawn on, or the line would hide the object.
LEAST_SIDE = 320


def view_of(crop: Crop, side: int, levels: ValueRange) -> Image.Image:
    scene = scene_of(crop, side, levels).image
    frame = crop.pixels_in(scene, CONTEXT) if crop.others is None else (0, 0, *scene.size)
    longest = max(frame[2] - frame[0], frame[3] - frame[1])
    scale = min(side, max(LEAST_SIDE, longest)) / longest
    size = max(1, round((frame[2] - frame[0]) * scale)), max(1, round((frame[3] - frame[1]) * scale))
    view = scene.resize(size, Image.Resampling.BICUBIC, frame, reducing_gap=2)
    draw, width = ImageDraw.Draw(view, "RGBA"), max(2, max(size) // 300)

    def outline(edges: tuple[int, ...], colour: tuple[int, ...], line: int) -> None:
        """It lies around the box, and covers none of it."""
        left, top, right, bottom = ((edge - frame[at % 2]) * scale for at, edge in enumerate(edges))
        draw.rectangle((left - line, top - line, right + line, bottom + line), outline=colour, width=line)

    for other in crop.others or ():
        outline(crop.pixels_in(scene, region=other), FAINT, width // 2)
    outline(crop.pixels_in(scene), SHADOW, width + 1)
    outline(crop.pixels_in(scene), OWN, width)
    return view
