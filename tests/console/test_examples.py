import csv
import io
import threading

import xlsxwriter
from playwright.sync_api import expect

from knnstream_daemon.web.services import files
from tests.console.conftest import check_page, notice, press, upload
from tests.servers.process import PATIENCE, wait_until


def fact(page, name):
    return expect(page.locator(f"dt:text-is('{name}') + dd"))


def test_try_a_text_and_teach_it(console):
    page = console.open("/try")
    page.get_by_label("Message").press_sequentially("退款什么时候到账\n")
    expect(page.locator(".answer")).to_have_text("售后/退款")
    expect(page.locator(".list li").first).to_contain_text("退款")
    check_page(page)

    page.get_by_label("Message").fill("quantum\nentanglement")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text("The text is unlike all the examples.")
    page.get_by_role("combobox").fill("physics")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_have_text("physics")
    assert [each.text for each in console.stored().members("physics")] == ["quantum\nentanglement"]


def test_search_relabel_and_forget(console):
    page, before = console.open("/examples"), console.stored().examples
    page.get_by_role("link", name="Next").click()
    expect(page.locator("main")).to_contain_text("Page 2 of")
    page.get_by_role("searchbox").fill("优惠券")
    press(page, "Search")
    ids = {id for id, each in before.items() if "优惠券" in each.text}
    expect(page.locator("[data-row]")).to_have_count(len(ids))
    page.wait_for_load_state()
    page.get_by_label("Tick all on this page").check()
    check_page(page)
    page.keyboard.type("lcoupons\n\n")
    notice(page).to_contain_text(f"Taught {len(ids)} examples as “coupons”.")
    assert set(console.stored().taxonomy.members["coupons"]) == ids

    with page.expect_event("load"):
        page.keyboard.type("j\n")
    id = page.locator("[name=id]").input_value()
    check_page(page)
    page.keyboard.type("/保价\n")
    press(page, "Save")
    notice(page).to_contain_text("Taught 1 example")
    assert console.stored().examples[id].labels == ("coupons", "促销/保价")

    page.locator("main").focus()
    page.keyboard.press("u")
    notice(page).to_have_text("Undone for 1 example.")
    assert console.stored().examples[id].labels == ("coupons",)

    press(page, "Forget")
    expect(page.locator("h1")).to_have_text("Forget 1 example?")
    assert id in console.stored().examples
    press(page, "Forget")
    notice(page).to_have_text("Forgot 1 example.")
    assert console.stored().examples.keys() == before.keys() - {id}


def test_import_with_a_bad_row_then_suspects(console):
    page, before = console.open("/imports"), console.stored().examples
    check_page(page)
    rows = [
        "编号,问题描述,一级,二级",
        "1,退款什么时候能退款到账,物流,延误",
        "2,优惠券怎么用不了优惠券,支付,扣款",
        "3,这一行少了一列,物流",
    ]
    upload(page, "工单.csv", "\r\n".join(rows).encode("gbk"))
    expect(page.get_by_role("alert")).to_contain_text("another encoding")
    page.get_by_label("Encoding").select_option("GBK")
    expect(page.locator("[name=text]")).to_have_value("问题描述")
    page.locator("#level-1-choice").select_option("一级")
    expect(page.locator("tbody .label").first).to_have_text("物流")
    page.get_by_label("Its second level").select_option("二级")
    expect(page.locator("tbody .label")).to_have_text(["物流/延误", "支付/扣款"])
    check_page(page)

    press(page, "Import")
    expect(page.locator("main")).to_contain_text("Row 4 · The row does not have 4 cells.")
    check_page(page)
    assert console.stored().examples == before
    press(page, "Import the other rows")
    expect(page.locator("h1")).to_have_text("Imported")
    fact(page, "New examples").to_have_text("2")

    page.goto("/suspects")
    refund, coupon = (
        page.locator("[data-row]", has=page.get_by_role("link", name=row.split(",")[1]))
        for row in rows[1:3]
    )
    wait_until(lambda: page.reload() and refund.count(), "a new survey")
    check_page(page)
    refund.focus()
    page.keyboard.press("1")
    expect(refund).to_have_count(0)
    coupon.get_by_role("button", name="It is right").click()
    expect(coupon).to_have_count(0)
    new = {
        each.text: each.labels for id, each in console.stored().examples.items() if id not in before
    }
    assert new == {
        "退款什么时候能退款到账": ("售后/退款",),
        "优惠券怎么用不了优惠券": ("支付/扣款",),
    }


def test_undoing_an_import(console):
    page, before = console.open("/imports"), console.stored().examples
    id = next(iter(before))
    upload(page, "more.csv", f"id,text,label\nn1,a new text,wrong\n{id},{before[id].text},wrong\n")
    press(page, "Import")
    expect(page.locator("h1")).to_have_text("Imported")
    page.goto("/imports")
    press(page, "Undo")
    fact(page, "Examples that will be removed").to_have_text("1")
    fact(page, "Examples that go back to what they were").to_have_text("1")
    press(page, "Undo the import")
    notice(page).to_have_text("Undone for 2 examples.")
    labels = {id: each.labels for id, each in console.stored().examples.items()}
    assert labels == {id: each.labels for id, each in before.items()}


def test_markup_and_formulas_stay_text(start_console):
    text, label = '=1+1 <img src=x> & "{0}"', '<b>"x" & {y}<b>'
    console = start_console()
    page = console.open("/try")
    page.get_by_label("Message").press_sequentially(text + "\n")
    page.get_by_role("combobox").fill(label)
    expect(page.get_by_role("option")).to_have_text([f"New category “{label}”"])
    page.keyboard.press("Enter")
    notice(page).to_contain_text(f"Labelled “{label}”.")
    page.goto("/categories")
    page.get_by_role("link", name=label).click()
    expect(page.locator("h1")).to_have_text(label)
    page.get_by_role("link", name="Search and edit all").click()
    expect(page.locator("[data-row] .text")).to_have_text(text)

    press(page, "CSV")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["text"], row["label"]) == ("\t" + text, label)


def test_a_long_job_shows_its_progress_and_then_its_outcome(console, monkeypatch):
    may_end, write = threading.Event(), files.write_examples
    monkeypatch.setattr(files, "write_examples", lambda *a: may_end.wait(PATIENCE) and write(*a))
    page = console.open("/examples")
    press(page, "Excel")
    expect(page.get_by_role("progressbar")).to_be_visible()
    may_end.set()
    expect(page.locator("h1")).to_have_text("The file is ready")


def test_a_page_that_is_out_of_date_overwrites_no_later_label(busy_console):
    page, api = busy_console.open("/example?id=wrong-1"), busy_console.server.api

    def someone_gives(label):
        api.post("/v1/examples/relabel", json={"id": "wrong-1", "labels": [label]})

    someone_gives("theirs")
    page.keyboard.type("/保价\n\n")
    notice(page).to_contain_text("That has changed since this page was made")
    expect(page.locator(".chosen")).to_have_text("theirs")
    page.keyboard.type("/保价\n\n")
    notice(page).to_contain_text("Taught 1 example")
    someone_gives("later")
    press(page.locator("#notices"), "Undo")
    expect(page.locator("#notices .problem")).to_be_visible()
    assert busy_console.stored().examples["wrong-1"].labels == ("later",)


def test_two_sheets_with_the_same_ids_have_a_way_out(start_console):
    console, file = start_console(), io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name in ("March", "April"):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["id", "text", "label"])
            for row in range(1, 31):
                sheet.write_row(row, 0, [row, f"{name} {row}", "a"])
    page = console.open("/imports")
    upload(page, "book.xlsx", file.getvalue())
    page.get_by_label("Sheet").select_option("All sheets")
    press(page, "Import")
    expect(page.get_by_text("Its id belongs to another text")).to_have_count(1)
    press(page, "with new ids")
    expect(page.locator("h1")).to_have_text("Imported")
    assert len(console.stored().examples) == 60


def test_back_finds_the_text_in_try_and_a_mistyped_filter_finds_nothing(console):
    page = console.open("/try")
    page.get_by_label("Message").press_sequentially("退款什么时候到账\n")
    page.locator(".list a").first.click()
    expect(page.locator("h1")).to_have_text("Example")
    page.go_back()
    expect(page.get_by_label("Message")).to_have_value("退款什么时候到账")
    expect(page.locator(".answer")).to_have_text("售后/退款")

    page.goto("/examples?label=nonesuch")
    expect(page.locator(".empty h2")).to_have_text("No example matches")
