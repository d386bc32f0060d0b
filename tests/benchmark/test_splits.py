from types import SimpleNamespace

import pytest

from phspd.benchmark.splits import split_takes
from phspd.errors import PhspdError
from phspd.storage.dataset.records import TakeInfo


def dataset_of(path, *subjects):
    takes = [TakeInfo(name, *name.split("/")[::-1]) for name in subjects]
    return SimpleNamespace(path=path, takes={take.name: take for take in takes})


def test_the_official_split_is_the_papers(tmp_path):
    names = [f"{v}/subject{n:02d}" for v, c in (("v1", 12), ("v2", 15)) for n in range(1, c + 1)]
    parts = split_takes(dataset_of(tmp_path, *names))
    tested = [name.replace("/subject", " ") for name in names if parts[name] == "test"]
    assert tested == ["v1 04", "v1 07", "v1 11", "v2 01", "v2 02", "v2 07"]
    assert list(parts.values()).count("validation") == 3


def test_a_lab_is_told_to_write_its_own(tmp_path):
    with pytest.raises(PhspdError, match=r"split\.csv"):
        split_takes(dataset_of(tmp_path, "subject04"))


def test_a_split_as_a_spreadsheet_saves_it(tmp_path):
    text = "\ufeffSubject;Part\r\n1;Training\r\n ZOË ;Val\r\n\r\nv2 s3;TEST\r\nv1 s3;unused\r\n"
    (tmp_path / "split.csv").write_bytes(text.encode())
    parts = split_takes(dataset_of(tmp_path, "001", "Zoë", "v1/s3", "v2/s3"))
    assert parts == {"001": "train", "Zoë": "validation", "v1/s3": None, "v2/s3": "test"}


@pytest.mark.parametrize(
    ("subjects", "rows", "cause"),
    [
        (["a", "b"], "a,train\nb,test\nA,test", "in two parts"),
        (["a", "b"], "a,train,p1\nb,test,P01", "another part on line 2"),
        (["a", "A"], "a,train\nA,test", "one person"),
        (["a", "b"], "a,train", "does not list b"),
        (["a"], "a,train\nc,test", "not in the dataset"),
        (["a"], "a,learn", "not understood"),
        (["v1/a", "v2/a"], "a,train", "could be v1 a or v2 a"),
    ],
)
def test_a_leaky_or_unclear_split_is_refused(tmp_path, subjects, rows, cause):
    (file := tmp_path / "mine.csv").write_text(f"subject,part,person\n{rows}\n")
    with pytest.raises(PhspdError, match=cause):
        split_takes(dataset_of(tmp_path, *subjects), file)
