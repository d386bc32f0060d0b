import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from phspd.errors import PhspdError
from phspd.unpickling import read_pickle


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("pickles") / "data.pkl"


@given(
    arrays.arrays(
        st.sampled_from(["<f4", ">f8", "u1", ">i2", "?", "<U3"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    st.integers(0, 5),
)
def test_arrays_and_containers_come_back_as_pickle_gives_them(path, values, protocol):
    content = {"a": [values, (values.T, np.int64(3), np.float32(0.5))], "é": None, 2: b"\xff"}
    path.write_bytes(pickle.dumps(content, protocol))
    found = read_pickle(path)
    np.testing.assert_equal(found, content)
    assert type(found["a"][0]) is np.ndarray and found["a"][0].flags.writeable


def test_a_pickle_that_would_call_a_function_is_refused_and_nothing_runs(path, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path.write_bytes(pickle.dumps(Touch()))
    with pytest.raises(PhspdError, match="not plain data"):
        read_pickle(path)
    assert not (tmp_path / "ran").exists()


def test_arrays_of_objects_are_refused(path):
    path.write_bytes(pickle.dumps(np.array([{}])))
    with pytest.raises(PhspdError, match="arrays of type O"):
        read_pickle(path)


@given(st.integers(0, 200))
def test_a_cut_file_is_refused(path, length):
    path.write_bytes(pickle.dumps(np.arange(30.0), 3)[:length])
    with pytest.raises(PhspdError, match=r"data\.pkl"):
        read_pickle(path)


def test_a_file_over_the_limit_is_refused(path):
    path.write_bytes(pickle.dumps(bytes(2 << 20)))
    with pytest.raises(PhspdError, match="over 1 MB"):
        read_pickle(path, max_bytes=1 << 20)
