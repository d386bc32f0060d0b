import re
from pathlib import Path

import pytest

from phspd.acquisition.config import read_config
from phspd.acquisition.node import choose_host
from phspd.errors import PhspdError

GOOD = """
[hosts.master]
on_master = true
[hosts.left]
[devices.polar]
host = "master"
driver = "flir"
serial = 19061234
[devices.kinect1]
host = "left"
driver = "kinect2"
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "rig.toml").write_bytes(text.encode(encoding))
    return read_config(tmp_path / "rig.toml")


def test_a_file_from_notepad_reads_as_a_clean_one(tmp_path):
    config = read(tmp_path, GOOD)
    assert config == read(tmp_path, GOOD.replace("\n", "\r\n").replace("flir", "FLIR"), "utf-8-sig")
    assert config.hosts["left"].address == "127.0.0.1"
    assert Path(config.hosts["left"].folder) == tmp_path / "recordings" / "left"
    assert (config.devices["polar"].serial, choose_host(config, None)) == ("19061234", "left")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[hosts.left]", '[hosts.left]\naddress = "192.0.2.7"', "needs a shared secret"),
        ("[hosts.left]", '[hosts.left]\naddress = "0.0.0.0"', "its own address"),
        ("[hosts.left]", '[hosts.left]\nadress = "x"', r"\[hosts.left\].*`adress`"),
        ("[hosts.left]", "[hosts.left]\nport = 70000", "port"),
        ("[hosts.left]", '[hosts.left]\nfolder = "D:\\phspd"', "single quotes"),
        ("on_master = true", "", "another host's address"),
        ('host = "left"', 'host = "right"', "Choose from: master, left"),
        ('host = "left"', 'host = "master"', "has no devices"),
        ('"kinect2"', '"kinect"', "needs a driver"),
        ("devices.kinect1", 'devices."../x"', "letters, digits"),
        ("devices.kinect1", "devices.POLAR", "letter case"),
        ('"kinect2"', '"kinect2"\n[devices.k2]\nhost="left"\ndriver="kinect2"', "own serial"),
        ("[hosts.master]", "fps = nan\n[hosts.master]", "fps"),
        ("[hosts.master]", "version = 2\n[hosts.master]", "Upgrade phspd"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, old, new, message):
    with pytest.raises(PhspdError, match=rf"rig\.toml.*{message}"):
        read(tmp_path, GOOD.replace(old, new))


def test_a_secret_is_the_same_however_it_was_saved_and_never_short(tmp_path):
    config = read(tmp_path, 'secret_file = "secret.txt"' + GOOD)
    (tmp_path / "secret.txt").write_bytes(b"\xef\xbb\xbf0123456789abcdef\r\n")
    assert config.secret() == b"0123456789abcdef"
    (tmp_path / "secret.txt").write_text("hunter2")
    with pytest.raises(PhspdError, match="too short"):
        config.secret()


def test_the_manuals_examples_are_valid(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "recording.md").read_text(encoding="utf-8")
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert [len(read(tmp_path, text).devices) for text in examples] == [2, 4, 7]
