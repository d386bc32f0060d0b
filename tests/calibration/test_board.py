import cv2
import numpy as np
import pypdfium2
import pytest

from phspd.errors import PhspdError
from phspd.geometry.board import parse_board


@pytest.mark.parametrize(
    "text", ["charuco:4x5:0.054:0.0405:4X4_1000", " ChArUco:4×5:0,054:0,0405:dict_4x4_1000"]
)
def test_a_board_is_read_as_people_write_it(text):
    assert str(parse_board(text)) == "charuco:4x5:0.054:0.0405:4X4_1000"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("circles:4x5:0.05", "is not a board"),
        ("charuco:4x5:0.05", "is not a board"),
        ("chessboard:4x5x6:0.05", "is not a board"),
        ("chessboard:3x9:0.05", "4 to 40 squares"),
        ("chessboard:9x6:25", "in metres"),
        ("chessboard:9x6:nan", "in metres"),
        ("charuco:4x5:0.04:0.054:4X4_50", "30 to 95%"),
        ("charuco:4x5:0.054:0.04:4X4_51", "no marker dictionary"),
        ("charuco:12x12:0.054:0.04:4X4_50", "larger dictionary"),
    ],
)
def test_a_bad_board_is_refused_with_its_cause(text, cause):
    with pytest.raises(PhspdError, match=cause):
        parse_board(text)


@pytest.mark.parametrize("grid", ["6x5", "5x5"])
def test_a_symmetry_carries_each_corner_to_the_one_that_it_names(grid):
    board = parse_board(f"chessboard:{grid}:0.1")
    turned = [board.corners @ turn[:3, :3].T for turn, _ in board.symmetries]
    for _, order in board.symmetries:
        assert sum(np.allclose(board.corners[order], corners) for corners in turned) == 1


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(("columns", "rows", "page"), [(4, 5, [297, 420]), (5, 3, [297, 210])])
def test_the_pdf_is_opencvs_board_at_true_size(cli, tmp_path, columns, rows, page, inverted):
    board, out = f"charuco:{columns}x{rows}:0.054:0.0405:5X5_100", tmp_path / "my board.pdf"
    assert cli("board", board, "--out", out, *["--inverted"] * inverted).code == 0
    sheet = pypdfium2.PdfDocument(out)[0]
    np.testing.assert_allclose(np.array(sheet.get_size()) * 25.4 / 72, page, atol=0.01)
    image = sheet.render(scale=2 * 25.4 / 72, grayscale=True).to_numpy().squeeze()  # 0.5 mm pixels
    codes = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100)
    pattern = cv2.aruco.CharucoBoard((columns, rows), 54, 40.5, codes)
    found, ids, _, _ = cv2.aruco.CharucoDetector(pattern).detectBoard(~image if inverted else image)
    assert len(ids) == (columns - 1) * (rows - 1)
    offsets = (
        found.reshape(-1, 2) * page / image.shape[::-1]
        - pattern.getChessboardCorners()[ids.ravel(), :2]
    )
    assert np.ptp(offsets, axis=0).max() < 0.3


def test_a_board_is_never_shrunk_to_fit_its_paper(cli, tmp_path):
    result = cli("board", "chessboard:9x6:0.04", "--paper", "a4", "--out", tmp_path / "b.pdf")
    assert result.code == 1
    assert "360 x 240 mm" in result.err
    assert not list(tmp_path.iterdir())
