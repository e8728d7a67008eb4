"""Make workbooks with libraries that share no code with the reader."""

import zipfile

import openpyxl
import xlsxwriter
import xlwt


class Shown:
    """A value with a number format."""

    def __init__(self, value, format):
        self.value, self.format = value, format


def _cells(rows):
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            if cell is not None:
                yield (y, x, cell.value, cell.format) if type(cell) is Shown else (y, x, cell, None)


def with_xlsxwriter(path, sheets, merges=(), hidden=(), **options):
    """A merge is its first and last row, and its first and last column, all from 0."""
    with xlsxwriter.Workbook(path, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for top, bottom, left, right in merges:
                sheet.merge_range(top, left, bottom, right, None)
            for y, x, value, format in _cells(rows):
                sheet.write(y, x, value, format and book.add_format({"num_format": format}))
            sheet.hide() if name in hidden else sheet.activate()
    return path


def with_openpyxl(path, sheets, merges=(), hidden=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for y, x, value, format in _cells(rows):
            sheet.cell(y + 1, x + 1, value).number_format = format or "General"
        for top, bottom, left, right in merges:
            sheet.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
    book.save(path)
    return path


def with_xlwt(path, sheets, merges=(), hidden=()):
    book = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name, cell_overwrite_ok=True)
        for merge in merges:
            sheet.merge(*merge)
        for y, x, value, format in _cells(rows):
            sheet.write(y, x, value, xlwt.easyxf(num_format_str=format or "General"))
        sheet.visibility = int(name in hidden)
    book.save(path)
    return path


def edit_part(path, name, change):
    """Replace a part of an .xlsx file with what `change` makes of its bytes."""
    with zipfile.ZipFile(path) as archive:
        parts = {each: archive.read(each) for each in archive.namelist()}
    changed = change(parts[name])
    assert changed != parts[name]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for each, content in (parts | {name: changed}).items():
            archive.writestr(each, content)
    return path
