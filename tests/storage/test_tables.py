import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phspd.errors import PhspdError
from phspd.storage.frame_files import read_timestamps
from phspd.storage.tables import read_table, write_table


def saved(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    "text",
    [
        "frame,time\n0,100.5\n2,100.625\n",
        "\ufeffFrame;Time\r\n0;100,5\r\n2;100,625\r\n;\r\n",
        "time\tframe\tnote\n100.625\t2\tx\n1.005E+02\t000000\t\n",
        'Kinect 1\r\r"frame", "time"\r0, "100,5"\r1,\r2.0 , 100.625',
        "sep=;\nframe;time;\n0;100.5;\n0;100.5;\n2;100.625;\n",
        "# frame,Time (s)\n0,100.5\n2,100.625\n",
    ],
)
def test_timestamps_read_the_same_however_they_were_saved(tmp_path, text):
    assert read_timestamps(saved(tmp_path, text)) == {0: 100.5, 2: 100.625}


@pytest.mark.parametrize(
    "cell",
    ["1,234,567.5", "1.234.567,5", "1\u202f234\xa0567,5", "1'234'567.5", "１２３４５６７．５"],
)
def test_grouped_and_full_width_digits_are_numbers(tmp_path, cell):
    assert read_timestamps(saved(tmp_path, f'frame,time\n1 200,"{cell}"')) == {1200: 1234567.5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,100.5\n", "no header"),
        ("frame,time (ms)\n0,100\n", "no header"),
        ("frame,time\n0,100,5\n", "line 2 has more cells"),
        ('frame,time\n0,"1,234"\n', "line 2: time '1,234' could be thousands"),
        ("frame;time\n0;1.23,5\n", "not a number"),
        ("frame;time\n0;1.234.5\n", "not a number"),
        ("frame;time\n0;10²\n", "not a number"),
        ("frame;time\n0;12 34\n", "not a number"),
        ("frame;time\n0;1000 ms\n", "not a number"),
        ("frame,time\n0,inf\n", "not a number"),
        ("frame,time\n0.5,1\n", "not a whole number"),
        ("frame,time\n0,1\n\n0,2\n", "line 4: frame '0' is listed twice"),
        ("frame,time,time\n0,1,2\n", "two 'time' columns"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, cause):
    with pytest.raises(PhspdError, match=cause):
        read_timestamps(saved(tmp_path, text))


@given(st.text(" '\"=+-@,;\t\na1é", min_size=1).filter(str.strip))
def test_text_comes_back_and_never_runs_as_a_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "notes.csv"
    write_table(path, ("note", "value"), [(text, -1.5)])
    with path.open(encoding="utf-8", newline="") as file:
        note, value = list(csv.reader(file))[1]
    assert value == "-1.5"
    assert not note.lstrip().startswith(("=", "+", "-", "@")) or float(note.replace(",", "."))
    assert read_table(path, ("note", "value"))[0].text("note") == text.strip()


CELLS = st.sampled_from(
    ["0", "7", "1.000", "-1", "2.5", " 3 ", '"4"', "nan", "inf", "", "9" * 30, "5,5"]
)


@given(st.lists(st.tuples(CELLS, CELLS), max_size=3))
def test_a_plain_table_is_read_as_carefully_as_any(tmp_path_factory, rows):
    def outcome(ending):
        text = "frame,time\n" + "".join(f"{frame},{time}\n" for frame, time in rows) + ending
        try:
            return read_timestamps(saved(tmp_path_factory.getbasetemp(), text))
        except PhspdError as error:
            return str(error)

    assert outcome("") == outcome(",,\n")  # a row of empty cells is not plain
