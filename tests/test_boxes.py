"""Detection data sets, in and out of YOLO, COCO and Pascal VOC."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dmlp_cli import DmlpError
from dmlp_cli.audit.boxes import drawn_twice
from dmlp_cli.data.boxes.annotations import BoxRequest
from dmlp_cli.data.boxes.reading import Detection
from dmlp_cli.data.images import scenes
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.images.squares import decode
from dmlp_cli.progress import Silent
from dmlp_plugins.coco import reader as coco
from tests.browsing import browser, expect, visit  # noqa: F401
from tests.helpers import COLOURS, dmlp, read_rows, write_table
from tests.pictures import picture, purify
from tests.sitting import sit  # noqa: F401

FORMS, NAMES, SIZE = ("yolo", "coco", "voc"), list(COLOURS), (160, 120)
DATA = Path("data")


@dataclass
class Scene:
    name: str
    split: str
    boxes: list
    """Each is a label, and its edges in pixels."""


def put(path, content):
    (path := DATA / path).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def image_of(form, scene):
    return {"yolo": f"{scene.split}/images", "coco": scene.split, "voc": "JPEGImages"}[form] + f"/{scene.name}.png"


def draw(form, count=30):
    """Four boxes in each scene. The first box of every fifth has a wrong class, and the last five are held out."""
    drawn, truth = [], {}
    for number in range(count):
        scene, image = Scene(f"s{number}", "train" if number < count - 5 else "valid", []), picture((128,) * 3, number)
        image, random = image.resize(SIZE), np.random.default_rng(number)
        for place in range(4):
            left, top, true = 40 * place + 4, int(random.integers(4, 80)), int(random.integers(3))
            image.paste(picture(COLOURS[NAMES[true]], 4 * number + place).resize((32, 32)), (left, top))
            scene.boxes.append([NAMES[(true + (number % 5 == place == 0)) % 3], (left, top, left + 32, top + 32)])
            truth[f"{image_of(form, scene)}#{place}"] = NAMES[true]
        put(image_of(form, scene), b"")
        image.save(DATA / image_of(form, scene))
        drawn.append(scene)
    annotate(form, drawn)
    return drawn, truth


def annotate(form, drawn):
    numbers = {name: number for number, name in enumerate(NAMES)} | {"unnamed_7": 7}
    if form == "yolo":
        put("data.yaml", f"train: ../train/images\nval: 'D:\\sets\\valid\\images'\nnames: {NAMES}\n")
    for split in ("train", "valid"):
        own, images, annotations = [scene for scene in drawn if scene.split == split], [], []
        for at, scene in enumerate(own):
            lines, objects = "", ""
            images.append({"id": at, "file_name": f"{scene.name}.png", "width": SIZE[0], "height": SIZE[1]})
            for label, (a, b, c, d) in scene.boxes:
                lines += f"{numbers[label]} {(a + c) / 320} {(b + d) / 240} {(c - a) / 160} {(d - b) / 120}\r\n"
                annotations.append({"image_id": at, "category_id": numbers[label], "bbox": [a, b, c - a, d - b]})
                edges = f"<xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax>"
                objects += (
                    f"\n\t<object><part><name>é</name></part><name>{label}</name><bndbox>{edges}</bndbox></object>"
                )
            if form == "yolo":
                put(f"{split}/labels/{scene.name}.txt", lines)
            if form == "voc":
                put(
                    f"Annotations/{scene.name}.xml", f"<annotation><filename>old.png</filename>{objects}\n</annotation>"
                )
        if form == "coco":
            categories = [{"id": 99, "name": "red"}, *({"id": numbers[name], "name": name} for name in NAMES)]
            content = {"images": images, "annotations": annotations, "categories": categories}
            put(f"{split}/_annotations.coco.json", json.dumps(content, indent=1))
        if form == "voc":
            put(f"ImageSets/Main/{split[: 5 if split == 'train' else 3]}.txt", "\n".join(each.name for each in own))


def encode(*flags):
    return dmlp("features", DATA, "--encoder", "pixels", "--image-size", 3, "--json", *flags)


def listed(labels=None):
    return Detection.find(Folder(DATA), labels and Path(labels), None).rows(Silent())


def assert_exported(form, drawn):
    """Byte for byte what the tool would have written for these boxes."""
    dmlp("export", "--format", "table").ok()
    annotate(form, drawn)
    files = [path for path in Path("corrected").rglob("[!.]*") if path.is_file()]
    assert len(files) >= 2
    assert {path: path.read_bytes() for path in files} == {
        path: (DATA / path.relative_to("corrected")).read_bytes() for path in files
    }


@pytest.mark.parametrize("form", FORMS)
def test_wrong_classes_come_back_corrected_and_only_a_person_removes_a_box(form):
    drawn, truth = draw(form)
    assert encode().json["rows"] == 120
    names = {(scene.name, place): f"{image_of(form, scene)}#{place}" for scene in drawn for place in range(4)}
    rejected = [("s1", 0), ("s1", 3), ("s9", 3), ("s29", 2), ("s29", 3)]
    write_table("verdicts.csv", [(names[each], "drop") for each in rejected], ("id", "action"))
    summary, rows = purify("--val", "verdicts.csv")
    assert summary["held_out"]["suspect"] == 1 and summary["groups"]["count"] == 30
    assert all(row["label"] == truth[name] for name, row in rows.items() if row["split"] == "train")
    for scene in drawn:
        kept = [
            (rows[names[scene.name, at]], box) for at, box in enumerate(scene.boxes) if (scene.name, at) not in rejected
        ]
        scene.boxes = [[row["label" if row["action"] == "relabel" else "given_label"], box[1]] for row, box in kept]
    assert summary["changed"] >= 3
    assert_exported(form, drawn)

    # With the export in the originals' place, nothing is encoded again, and no verdict falls on another box.
    assert encode().json["encoded"] == 0
    summary = purify()[0]
    assert (summary["rows"], summary["changed"], summary["actions"]["drop"]) == (115, 0, 0)


@pytest.mark.parametrize("form", FORMS)
def test_the_audit_names_faulty_boxes_and_copied_images_and_the_export_keeps_them(form):
    drawn, _ = draw(form)
    drawn[1].boxes += [["red", edges] for edges in ((9, 9, 9, 30), (200, 10, 230, 30), (150, 90, 190, 118))]
    drawn[2].boxes.append(drawn[2].boxes[0])
    drawn[3].boxes[1][0] = drawn[3].boxes[1][0] if form == "voc" else "unnamed_7"
    for name, source in (("leak", drawn[-1]), ("twin", drawn[4])):
        drawn.append(Scene(name, "train", source.boxes))
        Image.open(DATA / image_of(form, source)).resize((120, 90)).resize(SIZE).save(DATA / image_of(form, drawn[-1]))
    annotate(form, drawn)
    encode().ok()
    rows = {name.rpartition("/")[2].replace(".png", ""): row for name, row in purify()[1].items()}

    def having(reason):
        return {name for name, row in rows.items() if reason in row["reasons"].split()}

    assert (having("empty"), having("outside"), having("drawn_twice")) == ({"s1#4"}, {"s1#5", "s1#6"}, {"s2#4"})
    assert having("unnamed_class") == (set() if form == "voc" else {"s3#1"})
    assert (having("leak"), having("duplicate")) == tuple(
        {f"{name}#{at}" for at in range(4)} for name in ("leak", "twin")
    )
    assert rows["leak#1"]["weight"] == "0.0000" and rows["twin#0"]["group"] == rows["s4#3"]["group"]
    dmlp("export", "--format", "table").ok()
    shutil.copytree("corrected", DATA, dirs_exist_ok=True)
    assert len(listed()[1]) == len(rows)


def test_changed_annotations_are_read_again_and_never_overruled(monkeypatch):
    drawn, _ = draw("yolo")
    decoded, read = [], scenes.read_pixels
    monkeypatch.setattr(scenes, "read_pixels", lambda *args: decoded.append(args[0]) or read(*args))
    monkeypatch.setattr("dmlp_cli.data.images.loading.cores", lambda: 0)
    encode().ok()
    assert len(decoded) == len(set(decoded)) == 30
    write_table("clean.csv", [("train/images/s1.png#1", new := NAMES[NAMES.index(drawn[1].boxes[1][0]) - 1])])
    purify("--val", "clean.csv")
    drawn[1].boxes[1][0] = NAMES[NAMES.index(new) - 1]
    annotate("yolo", drawn)
    dmlp("export", "--format", "table").refused("s1.png#1", "has changed")
    assert purify()[1]["train/images/s1.png#1"]["given_label"] == drawn[1].boxes[1][0]

    drawn[1].boxes.insert(0, ["red", (1, 1, 20, 20)])
    annotate("yolo", drawn)
    assert encode().json["encoded"] == 1
    rows = purify()[1]
    assert [name for name, row in rows.items() if row["action"] == "trusted"] == ["train/images/s1.png#2"]
    write_table("new.csv", [("train/images/s2.png#0", "teal")])
    purify("--val", "new.csv", "--new-class", "teal")
    dmlp("export", "--format", "table").refused("data.yaml has no class 'teal'")
    dmlp("export", "--format", "table", "--out", DATA, "--overwrite").refused()


def test_select_train_evaluate_and_the_export_of_crops():
    _, truth = draw("coco")
    encode().ok()
    assert set(dmlp("select", "--count", 10, "--json").json["ids"]) < set(truth)
    purify()
    dmlp("train", "--method", "eac").ok()
    assert dmlp("evaluate", "--json").json["accuracy"] == dmlp("evaluate", DATA, "--json").json["accuracy"] == 0.95
    dmlp("predict", DATA).ok()
    assert {row["id"]: row["label"] for row in read_rows("predictions.csv")} == truth
    for _ in range(2):
        dmlp("export").ok()
    assert Image.open(next(Path("export").rglob("s1_2.png"))).size == (38, 38)


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_review_shows_a_box_close_up_and_in_its_scene(sit, visit):
    draw("voc")
    encode().ok()
    purify()
    page = visit(sit().url)
    expect(page.locator(".card img").first).to_have_js_property("naturalHeight", 320)
    expect(page.locator("#details > img")).to_have_js_property("naturalHeight", 240)


@pytest.mark.parametrize(
    ("form", "file", "old", "new", "words"),
    [
        ("yolo", "train/labels/s1.txt", "\r\n", "\r\nfish 1 2 3 4\r\n", ("line 2", "not a class number")),
        ("yolo", "train/labels/s1.txt", "\r\n", "\r\n1 .5 .5\r\n", ("line 2", "2 coordinates")),
        ("yolo", "train/labels/s1.txt", "\r\n", "\r\n1 nan .5 .1 .1\r\n", ("line 2", "finite")),
        ("yolo", "data.yaml", "]", "", ("line 4", "YAML")),
        ("coco", "train/_annotations.coco.json", '"bbox": [', '"bbox": [[],', ("line 155", "four numbers")),
        ("coco", "train/_annotations.coco.json", '"images": [', '"images": [,', ("line 2", "JSON")),
        ("voc", "Annotations/s1.xml", "</annotation>", "", ("line 6", "XML")),
        ("voc", "Annotations/s1.xml", "<xmin>4<", "<xmin>four<", ("line 2", "not a number")),
        ("voc", "Annotations/s1.xml", "<ann", '<!DOCTYPE a [<!ENTITY e "x">]><ann', ("line 1", "entity")),
    ],
)
def test_a_broken_file_is_named_with_its_line_and_cause(form, file, old, new, words):
    draw(form)
    put(file, (DATA / file).read_bytes().decode().replace(old, new, 1))
    encode().refused(file, *words)


def test_other_layouts_and_what_is_no_detection_data_set():
    for name in ("cat/a", "dog/b"):
        put(f"{name}.png", b"")
        put(f"{name}.txt", "a caption of 1 2 3 4 things")
    assert Detection.find(Folder(DATA), None, None) is None
    put("cat/a.txt", "\ufeff1 0.1 0.2 0.5 0.2 0.3 0.8\n\n")
    put("dog/b.txt", "0.0 0.5 0.5 0.2 0.2 0.97")
    assert listed()[1].labels == ["1", "0"]
    put("classes.txt", "no\r\nyes\r\n")
    boxes, listing = listed()
    assert listing.labels == ["yes", "no"] and boxes[listing.files[0]].region.edges == (0.1, 0.2, 0.5, 0.8)

    images = [{"id": 1, "file_name": "C:\\x\\a.png"}, {"id": 2, "file_name": "../../outside.png"}]
    annotations = [{"image_id": at, "category_id": 5, "segmentation": [[0, 0, 1, 0, 1, 1]]} for at in (1, 2)]
    Image.new("RGB", (4, 4)).save("outside.png")
    put("boxes.json", json.dumps({"images": images, "annotations": annotations, "categories": []}))
    with pytest.raises(DmlpError, match="coco .* and yolo .* --labels"):
        listed()
    shutil.move(DATA / "boxes.json", "boxes.json")
    assert listed("boxes.json")[1].ids == ["cat/a.png#0"]


@pytest.mark.parametrize("orientation", [6, 8])
@pytest.mark.parametrize("is_upright", [True, False])
def test_a_box_lands_on_its_object_whichever_way_the_sides_are_given(orientation, is_upright):
    stored, exif = Image.new("RGB", (80, 40)), Image.Exif()
    stored.paste("white", (0, 0, 20, 10))
    exif[0x0112] = orientation
    DATA.mkdir()
    stored.save(DATA / "a.jpg", exif=exif)
    box = ([30, 0, 10, 20] if orientation == 6 else [0, 60, 10, 20]) if is_upright else [0, 0, 20, 10]
    image = {"id": 1, "file_name": "a.jpg", "width": 40 if is_upright else 80, "height": 80 if is_upright else 40}
    put("a_set.json", json.dumps({"images": [image], "annotations": [{"image_id": 1, "category_id": 1, "bbox": box}]}))
    boxes, listing = listed()
    assert np.asarray(decode(boxes[listing.files[0]], 100)).mean() > 190


@given(
    st.lists(st.sampled_from(["stay", "change", "remove", "no box"]), min_size=1, max_size=8),
    st.sampled_from([None, 2]),
)
def test_any_edits_leave_valid_coco_with_all_else_as_it_was(tmp_path_factory, fates, indent):
    annotations = [
        {"id": at, "image_id": 1, "category_id": 1, "extra": {"category_id": 1} if at % 3 else "}, {"}
        | ({} if fate == "no box" else {"bbox": [1, 2, 3, 4.5]})
        for at, fate in enumerate([*fates, "remove"])
    ]
    content = {
        "annotations": annotations,
        "images": [],
        "categories": [{"id": 1, "name": "a"}, {"id": 20, "name": "b"}],
    }
    (folder := tmp_path_factory.getbasetemp()).joinpath("set.json").write_text(json.dumps(content, indent=indent))
    found = coco.read(BoxRequest(folder, ["set.json"], []))
    of_boxes = [fate for fate in (*fates, "remove") if fate != "no box"]
    edits = {at: "b" if fate == "change" else None for at, fate in enumerate(of_boxes) if fate != "stay"}
    pairs = [(each, fate) for each, fate in zip(annotations, fates, strict=False) if fate != "remove"]
    content["annotations"] = [each | {"category_id": 20 if fate == "change" else 1} for each, fate in pairs]
    assert json.loads(found.rewrite(edits)["set.json"]) == content


@given(st.integers(0, 999), st.integers(1, 40))
def test_boxes_drawn_twice_are_those_that_comparing_all_pairs_finds(seed, count):
    from torchvision.ops import box_iou

    generator = torch.Generator().manual_seed(seed)
    edges = torch.randint(3, (count, 2), generator=generator).repeat(1, 2) + torch.tensor([0, 0, 1, 1])
    edges, of_scene = edges + 0.08 * torch.rand(count, 4, generator=generator), torch.arange(count) % 2
    expected = ((box_iou(edges, edges) > 0.9) & (of_scene == of_scene[:, None])).tril(-1).any(1)
    assert torch.equal(drawn_twice(edges, of_scene), expected)
