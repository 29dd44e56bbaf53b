import json

import pytest

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError


def load(lay, row, name="m.csv"):
    row = {"path": "a.wav"} | row
    lines = {
        "m.csv": ",".join(row) + "\n" + ",".join(row.values()),
        "excel.csv": ";".join(row) + "\r\n" + ";".join(row.values()).replace(".5", ",5"),
        "m.jsonl": json.dumps(row),
    }
    return Corpus.load(lay({"a.wav": 3, name: lines[name]}) / name)[0]


@pytest.mark.parametrize("name", ["m.csv", "excel.csv", "m.jsonl"])
@pytest.mark.parametrize(
    ("row", "stretch"),
    [
        ({"start": "0.5", "duration": "1"}, (0.5, 1.5)),
        ({"offset": "0.5", "dur": "1"}, (0.5, 1.5)),
        ({"Start Time (s)": "0.5", "stop": "1.5", "duration": "1"}, (0.5, 1.5)),
        ({"begin_ms": "500", "endTimeMs": "1500"}, (0.5, 1.5)),
        ({"onset": "0.5", "offset": "1.5"}, (0.5, 1.5)),
        ({"end_time": "1.5", "duration": "1"}, (0.5, 1.5)),
        ({"tmin": "0.5", "tmax": "3.5"}, (0.5, 3)),
        ({"duration": "1.5"}, (0, 1.5)),
        ({"duration": "2.96"}, (0, None)),
        ({"duration": "3.1"}, (0, None)),
        ({"gender": "f", "start_date": "May", "to": "bo", "text_length": "9"}, (0, None)),
    ],
)
def test_columns_that_give_times_are_used(lay, row, stretch, name):
    assert load(lay, row, name).stretch[:2] == stretch


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"start_sample": "800"}, "start_sample is not in seconds"),
        ({"start": "0", "stop": "24000", "duration": "3"}, "does not last the 3 s"),
        ({"start": "0", "offset": "1"}, "both give the start"),
        ({"duration": "3000"}, "lasts 3 s"),
        ({"start_time": "noon"}, "start_time must be a time"),
    ],
)
def test_times_that_cannot_be_used_are_refused(lay, row, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        load(lay, row)
