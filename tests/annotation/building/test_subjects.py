import pytest

from phspd.annotation.building.subjects import read_subjects
from phspd.errors import PhspdError


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    text = (
        "\ufeffName; Subject ;GENDER;Body file;Consent\r\n"
        "private;1;F;models\\f é.pkl;Yes\r\n"
        ";S10;;;WITHDRAWN\r\n"
        ";Zoe\u0308;Male;;blur\r\n"
        ";s3;;;\r\n"
        ";;;;\r\n"
    )
    (tmp_path / "subjects.csv").write_bytes(text.encode())
    subjects = read_subjects(tmp_path / "subjects.csv")
    assert (subjects["01"].gender, subjects["01"].body) == ("female", tmp_path / "models/f é.pkl")
    consents = [subjects[name].consent for name in ("001", "s010", "s1", "ZOË", "s03")]
    assert consents == ["yes", "withdrawn", "unknown", "blur", "unknown"]
    assert "private" not in repr(subjects.rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,consent\ns1,maybe", "line 2: consent 'maybe' is not understood"),
        ("subject,consent\ns1,yes\nS01,no", "line 3: subject 'S01' is listed twice"),
        ("subject,concent\ns1,no", "subject,consent"),
        ("subject,consent\n,no", "is empty"),
        ("subject,consent\n", "lists nobody"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    (tmp_path / "subjects.csv").write_text(text)
    with pytest.raises(PhspdError, match=message):
        read_subjects(tmp_path / "subjects.csv")
