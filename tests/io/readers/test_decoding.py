import pytest
from table_files import BODY, HEADER

from twinsvm.runtime.messages import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_open_text_follows_byte_order_mark(read_content, encoding):
    table = read_content(("\ufeff" + HEADER + BODY.replace("red", "東京 ✅")).encode(encoding))
    assert table.X.iloc[0].to_dict() == {"size": 1.5, "colour": "東京 ✅"}


@pytest.mark.parametrize(
    ("encoding", "repeat_count", "row"),
    [("cp1252", 1, 6), ("cp1252", 3000, 12002), ("utf-16-le", 1, 1)],
)
def test_open_text_never_guesses_encoding(read_content, encoding, repeat_count, row):
    data = (HEADER + BODY * repeat_count + "1,£826 each,a\n").encode(encoding)
    with pytest.raises(InputError, match=f"row {row} is not UTF-8 .*`encoding`.* cp1252"):
        read_content(data)
    assert read_content(data, encoding=encoding).X["colour"].iloc[-1] == "£826 each"


def test_open_text_rejects_utf_16_without_mark(read_content):
    data = (HEADER + BODY).encode("utf-16-le")
    for options in ({}, {"encoding": "utf-16"}):
        with pytest.raises(InputError, match=r"row 1 .*utf-16-le"):
            read_content(data, **options)


def test_open_text_uses_given_encoding(read_content):
    data = (HEADER + BODY.replace("red", "Łódź")).encode("cp1250")
    assert read_content(data, encoding="cp1250").X["colour"][0] == "Łódź"
    with pytest.raises(InputError, match="`encoding`"):
        read_content(data, encoding="utf-8")
