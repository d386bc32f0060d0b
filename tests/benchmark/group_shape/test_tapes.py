import numpy as np
import pytest

from phspd.benchmark.group_shape.tapes import parse_height, read_tapes
from phspd.errors import PhspdError

NAN = np.nan


def tapes_of(tmp_path, text):
    (path := tmp_path / "mesures é.csv").write_bytes(text.encode())
    return read_tapes(path)


@pytest.mark.parametrize(
    "text",
    [
        "subject,chest,waist,height\ns1,96.52,81.28,177.8\ns2,101.6,,\n",
        "\ufeffSubject;Height (m);Stomach [cm];CHEST;Notes\r\n"
        "S01;1,778;81,28;96,52;x\r\nS02;;n/a;101,6\r\n;;;\r\n",
        "Tape session\n\nsubject\tchest_mm\tWaist circumference (mm)\theight\n"
        "s1\t965.2\t812.8\t1778\ns2\t1016\n",
        "subject;chest;waist (cm);height\ns1;96,52 cm;32in;1.778 M\ns2;101,6\n",
        "sep=,\nsubject, bust, waist, stature\ns1, 38, 32, 70\ns2, 40, -,\n",
    ],
)  # fmt: skip
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    tapes = tapes_of(tmp_path, text)
    np.testing.assert_allclose(tapes["s1"], [0.9652, 0.8128, NAN, NAN, NAN, NAN, 1.778])
    np.testing.assert_allclose(tapes["s2"], [1.016, *[NAN] * 6])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,biceps\na,16\n", "unit of biceps"),
        ("subject,chest\na,96\nb,99\nc,0.9\n", "line 4"),
        ("subject,chest\na,96\nA,97\n", "listed twice"),
        ("subject,waist,stomach\na,80,81\n", "two columns"),
        ("subject,height (ft)\na,6\n", "not understood"),
        ("subject,age\na,30\n", "no measurements"),
        ("subject,chest\na,wide\n", "not a number"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, cause):
    with pytest.raises(PhspdError, match=cause):
        tapes_of(tmp_path, text)


def test_heights():
    for text in ("1.778", "1,778 m", "177.8CM", "1778", "70in"):
        assert parse_height(text) == pytest.approx(1.778)
    for text in ("70", "5.9", "175m", "nan", "-1.7", "5'10\""):
        with pytest.raises(PhspdError, match="175cm"):
            parse_height(text)
