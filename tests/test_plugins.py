import sys
from pathlib import Path

import pytest

from dmlp_cli import registry
from tests.helpers import dmlp, make_images

PLUGIN = """
from dmlp_cli.plugin import Encoder, EncoderSpec, Preprocessing, hookimpl

@hookimpl
def dmlp_encoders():
    return [EncoderSpec("corner", "One pixel.", "third_party:build")]

def build(request):
    from torch import nn
    return Encoder(nn.Flatten(), 3, Preprocessing(1))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source):
        info = Path("site/third_party-1.0.dist-info")
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Name: third-party\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("[dmlp]\nextra = third_party\n")
        Path("site/third_party.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path / "site")
        registry.installed.cache_clear()

    make_images(tmp_path, rows=3)
    yield install
    sys.modules.pop("third_party", None)
    registry.installed.cache_clear()


def listed():
    return {plugin["name"]: plugin for plugin in dmlp("plugins", "--json").json["plugins"]}


def encode(name):
    return dmlp("features", "images", "--encoder", name, "--json")


def test_built_ins_load_through_entry_points():
    assert [listed()[name]["encoders"] for name in ("pixels", "timm")] == [["pixels"], ["timm"]]
    assert [listed()[name]["exporters"] for name in ("imagefolder", "label-studio")] == [
        ["imagefolder"],
        ["label-studio"],
    ]
    assert [plugin["error"] for plugin in listed().values() if plugin["error"]] == []


def test_a_third_partys_encoder(install):
    install(PLUGIN)
    assert listed()["extra"]["package"] == "third-party 1.0"
    assert encode("corner").json["width"] == 3


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("def (", "SyntaxError"),
        (PLUGIN.replace("dmlp_encoders", "dmlp_encoder"), "unknown hook"),
        (PLUGIN.replace(':build"', ':build", api_version=99'), "plugin API 99"),
        (PLUGIN.replace("return [", "return ['corner', "), "must return EncoderSpec"),
    ],
    ids=["import", "exit", "syntax", "hook", "version", "type"],
)
def test_a_broken_plugin_is_listed_and_stops_nothing(install, source, error):
    install(source)
    assert error in listed()["extra"]["error"]
    assert error in dmlp("plugins").ok().stdout
    assert encode("pixels").json["rows"] == 3


def test_a_name_claimed_twice_names_both_owners(install):
    install(PLUGIN.replace("corner", "pixels"))
    encode("pixels").refused("third-party 1.0", "dmlp-cli")


def test_a_target_that_cannot_load(install):
    install(PLUGIN.replace(":build", ":absent"))
    encode("corner").refused("third-party 1.0", "third_party:absent")


def test_a_wrong_width(install):
    install(PLUGIN.replace("(), 3,", "(), 4,"))
    encode("corner").refused("says it is 4 wide")


def test_an_unknown_encoder_gets_a_suggestion(install):
    encode("resnet5O").refused("Did you mean", "resnet50")
