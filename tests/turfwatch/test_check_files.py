import io
import json
import zipfile

import pytest

from streams.readers.options import ReadOptions
from tests.streams.readers.test_formats import workbook
from turfwatch.assembly.check_files import Unread, read_checks


@pytest.mark.parametrize(("own", "day"), [({}, "2021-05-06"), ({"datePublished": "2021-05-09"}, "2021-05-09")])
def test_a_check_with_no_date_takes_that_of_its_claim(tmp_path, own, day):
    review = {"url": "https://checks.example/1", "claimReviewed": "The polls closed early"}
    (tmp_path / "a.json").write_text(json.dumps(review | own | {"itemReviewed": {"datePublished": "2021-05-06"}}))
    (check,) = read_checks([tmp_path / "a.json"], ReadOptions())
    assert check.date == day


def test_a_workbook_damaged_at_any_byte_costs_no_other_file(tmp_path):
    packed, plain = io.BytesIO(), workbook([["url", "claim"], ["https://checks.example/1", "The polls closed early"]])
    with zipfile.ZipFile(io.BytesIO(plain)) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    (tmp_path / "b.csv").write_text("url,claim\nhttps://checks.example/2,The count was stopped\n")
    reasons = []
    for place in range(packed.tell()):
        damaged = bytearray(packed.getvalue())
        damaged[place] ^= 0xFF
        (tmp_path / "a.xlsx").write_bytes(damaged)
        *first, last = read_checks([tmp_path / "a.xlsx", tmp_path / "b.csv"], ReadOptions())
        assert last.claim == "The count was stopped"
        reasons += [found.reason for found in first if isinstance(found, Unread)]
    assert any("the workbook is damaged" in reason for reason in reasons)
