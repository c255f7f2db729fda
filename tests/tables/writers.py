"""Write a Polars frame in each format, as that format's usual writer would."""

import bz2
import datetime as dt

import polars as pl
import pyreadstat
import xlsxwriter
import xlwt


def write_xls(frame, path, merged=()):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data", cell_overwrite_ok=True)
    day = xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for row, cells in enumerate([frame.columns, *frame.rows()]):
        for column, cell in enumerate(cells):
            if cell is not None:
                sheet.write(row, column, cell, *[day] * isinstance(cell, dt.date))
    for top, bottom in merged:
        sheet.merge(top, bottom, 0, 0)
    book.save(path)


def write_xlsx(frame, path, merged=()):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        sheet = book.add_worksheet()
        for top, bottom in merged:
            sheet.merge_range(top, 0, bottom, 0, None)
        for row, cells in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(row, 0, cells)


def write_ods(frame, path, merged=()):
    from odf import opendocument, table, text

    book, sheet, spans = opendocument.OpenDocumentSpreadsheet(), table.Table(name="a"), dict(merged)
    for index, cells in enumerate([frame.columns, *frame.rows()]):
        sheet.addElement(row := table.TableRow())
        for column, cell in enumerate(cells):
            stated = {
                str: {"valuetype": "string"},
                bool: {"valuetype": "boolean", "booleanvalue": str(cell).lower()},
                dt.date: {"valuetype": "date", "datevalue": str(cell)},
                type(None): {},
            }.get(type(cell), {"valuetype": "float", "value": cell})
            if column == 0 and index in spans:
                stated["numberrowsspanned"] = spans[index] - index + 1
            row.addElement(element := table.TableCell(**stated))
            if cell is not None:
                element.addElement(text.P(text=str(cell)))
    book.spreadsheet.addElement(sheet)
    book.save(str(path))


def write_aligned(frame, path):
    lines = frame.write_csv(separator="\t", null_value="NA", quote_style="non_numeric").splitlines()
    path.write_text("".join("".join(f"{c:>24}" for c in line.split("\t")) + "\n" for line in lines))


def write_german(frame, path):
    frame.write_csv(path, separator=";", decimal_comma=True, date_format="%d.%m.%y")


def write_parts(frame, path):
    path.mkdir()
    frame[:20].write_csv(path / "1.csv", date_format="%d%b%Y")
    frame[20:40].write_parquet(path / "2.parquet")
    (path / "3.tsv.bz2").write_bytes(bz2.compress(frame[40:].write_csv(separator="\t").encode()))


def statistical(write):
    return lambda frame, path: write(frame.cast({pl.Boolean: pl.Float64}), str(path))


WORKBOOKS = {"xlsx": write_xlsx, "xls": write_xls, "ods": write_ods}
WRITERS = WORKBOOKS | {
    "csv": pl.DataFrame.write_csv,
    "txt": write_german,
    "dat": write_aligned,
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "pq": lambda frame, path: frame.to_pandas().to_parquet(path),
    "parts": write_parts,
    "dta": statistical(pyreadstat.write_dta),
    "sav": statistical(pyreadstat.write_sav),
    "xpt": statistical(pyreadstat.write_xport),
}
