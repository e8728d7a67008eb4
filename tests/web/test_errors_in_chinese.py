"""The console says an error in the reader's language, whatever the user's own words in it."""

import html

import pytest

from tests.web.calls import send

BROWSER = {"accept": "text/html", "accept-language": "zh"}


@pytest.mark.parametrize("label", ["men's", "a \\ \"b\" 'c'", "label is longer than 5 x", "{x}"])
def test_a_label_in_an_error(api, label):
    page = api.post("/category/delete", data={"source": label}, headers=BROWSER).text
    assert f"“{label}”" in html.unescape(page)
    assert "there is no" not in page


def test_a_bad_row_in_a_preview_and_in_an_import(api):
    send(api, {"id": "1", "text": "shoes", "label": "men's"})
    rows = "id,text,label\n2,boots,men's//boots\n1,hats,men's\n3,caps\n"
    preview = api.post("/upload", files={"file": ("a.csv", rows)}, follow_redirects=False)
    id = preview.headers["location"].partition("=")[2]
    job = api.post("/upload/start", data={"id": id}, follow_redirects=False).headers["location"]
    report = api.get(f"/v1/jobs/{job.rpartition('=')[2]}", params={"wait": 60}).json()["result"]
    assert "has an empty level" in str(report["problems"])
    page = html.unescape(api.get(job, headers=BROWSER).text)
    assert "“men's//boots”" in page
    page += api.get("/upload", params={"id": id}, headers=BROWSER).text
    assert not [each for each in ("empty level", "another text", "under 3") if each in page]
