import pytest

from knnstream.errors import SettingsError
from knnstream.settings import ModelSettings


@pytest.fixture
def words(tmp_path):
    def read(text):
        (tmp_path / "words.txt").write_bytes(text.encode())
        return ModelSettings().updated({"user_dictionary": tmp_path / "words.txt"}).user_words

    return read


def test_lines_are_read_as_jieba_reads_them(words):
    text = (
        "\ufeff# 售后用语\r\n极速退款\t100\tN\r\n\r\nApple Pay 5 nz\r\n台中 0\r\n C++\u3000nz \r\n"
    )
    assert words(text) == ("极速退款", "Apple Pay", "C++")


@pytest.mark.parametrize(
    "line",
    [
        "极速退款,100,n",
        "极速退款 100 n 备注",
        "极速退款 闪电换货",
        "极速退款、闪电换货",
        '"极速退款"',
        "\x1b[32m极速",
    ],
)
def test_a_line_that_is_not_one_word_is_refused_by_number(words, line):
    with pytest.raises(SettingsError, match="line 2: a word cannot hold"):
        words(f"云闪付\n{line}\n")
