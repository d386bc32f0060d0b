from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phspd.errors import PhspdError
from phspd.storage.decisions import Decisions, decide, read_decisions, read_reviewed_labels
from phspd.storage.labels import Labels, write_labels


def labels_of(frames, accepted):
    count = len(frames)
    zeros = np.zeros((count, 24, 3), np.float32)
    frame = np.array(frames)
    return Labels(
        "b:0", frame, frame / 15, np.zeros(10), zeros, zeros[:, 0], zeros.copy(), np.array(accepted)
    )


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 9), st.none() | st.booleans())))
def test_the_latest_decision_on_each_frame_wins(steps):
    automatic = [frame % 3 > 0 for frame in range(30)]
    expected, decisions = list(automatic), Decisions()
    for start, length, verdict in steps:
        decisions = decisions.with_range(start, start + length, verdict)
        for frame in range(start, start + length):
            expected[frame] = automatic[frame] if verdict is None else verdict
    assert decisions.apply(labels_of(range(30), automatic)).accepted.tolist() == expected


def test_decisions_follow_frame_numbers_through_a_new_annotation(tmp_path):
    decide(tmp_path, 10, 12, False)
    decide(tmp_path, 13, 15, True)
    labels = labels_of([9, 11, 12, 13, 14], [True, True, True, False, False])
    labels.joints[4] = np.nan
    write_labels(tmp_path, labels)
    assert read_reviewed_labels(tmp_path).accepted.tolist() == [True, False, True, True, False]


def test_reviewers_at_work_together_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda frame: decide(tmp_path, frame, frame + 1, False), range(12)))
    assert read_decisions(tmp_path).ranges == ((0, 12, False),)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 2, "ranges": []}', "Upgrade"),
        ('{"version": 1, "ranges": [{"start": 1, "stop": 3, "accepted": "no"}]}', "Correct it"),
        ('{"version": 1, "ranges": [[1, 3]]}', "Correct it"),
        ('{"version": 1, "ran', "not valid JSON"),
    ],
)
def test_a_bad_file_is_refused_and_never_overwritten(tmp_path, content, message):
    (tmp_path / "decisions.json").write_text(content)
    with pytest.raises(PhspdError, match=message):
        decide(tmp_path, 0, 1, True)
    assert (tmp_path / "decisions.json").read_text() == content


def test_the_first_format_still_opens(request):
    folder = request.config.rootpath / "tests" / "stored" / "decisions_v1"
    assert read_decisions(folder).ranges == ((3, 7, False), (10, 11, True))
