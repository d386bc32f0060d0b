import pytest

from phspd.benchmark.group_shape import methods, wardrobe
from phspd.benchmark.runs import train_method
from tests.benchmark.micro import micro_dataset


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    def trained(**options):
        folder, options = tmp_path_factory.mktemp("run"), {"people": 4, "batch": 8} | options
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(methods, "_DRAWN_POSES", 64)
            patch.setattr(methods, "_VALIDATION_PEOPLE", 32)
            patch.setattr(wardrobe, "_OUTFITS", 2)
            train_method(
                "group-shape", micro_dataset(), folder, steps=3, options=options, gpu=False
            )
        return folder

    return trained


@pytest.fixture(scope="session")
def run(train):
    return train()
