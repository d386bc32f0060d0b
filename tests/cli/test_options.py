import json
import re
from pathlib import Path

import pytest

from phspd.cli.options import parse_frames, parse_length
from phspd.errors import PhspdError

ROOT = Path(__file__).parents[2]


def test_frame_ranges_are_half_open():
    assert parse_frames("10:50") == range(10, 50)
    assert parse_frames(" :5") == range(5)
    assert 10**9 in parse_frames("3:")
    for text in ("5:5", "9:2", "-1:4", "a:b", "1:2:3"):
        with pytest.raises(PhspdError, match="not a range"):
            parse_frames(text)


def test_a_lone_number_is_not_guessed_at_where_it_could_be_a_frame():
    with pytest.raises(PhspdError, match=":5 for the first 5 frames, or 5:6 for that one"):
        parse_frames("5")


def test_a_length_may_be_written_as_a_range_from_the_start():
    assert [parse_length(text) for text in ("30", ":30", "0:30")] == [30] * 3
    for text in ("5:30", "30:", "-1", "1.5"):
        with pytest.raises(PhspdError, match="not a length"):
            parse_length(text)


def test_a_dataset_is_described_for_scripts(cli):
    described = json.loads(cli("dataset", "info", ROOT / "tests/stored/dataset_v1", "--json").out)
    assert [take["info"]["name"] for take in described["takes"]] == ["a"]


def test_every_page_that_a_message_names_is_in_the_manual(cli):
    manual = Path(cli("--manual").out.strip())
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    pages = set(re.findall(r"manual_page\(.([\w-]+\.md)", source))
    assert len(pages) > 2 and pages <= {page.name for page in manual.iterdir()}
