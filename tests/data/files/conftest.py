import csv
import io
import json

import pytest
import yaml


@pytest.fixture
def write(tmp_path):
    """Write text or bytes under the test's folder, and give the path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def write_workbook(write):
    def write_workbook(name, sheets, edit=lambda book: None):
        from openpyxl import Workbook

        book, content = Workbook(), io.BytesIO()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        edit(book)
        book.save(content)
        return write(name, content.getvalue())

    return write_workbook


@pytest.fixture
def write_pairs(write, write_workbook):
    """Write (text, intent) pairs with the usual library for the name's format."""

    def write_pairs(name, pairs):
        rows = [("text", "intent"), *pairs]
        records = [{"text": text, "intent": intent} for text, intent in pairs]
        match name.rpartition(".")[2]:
            case "csv" | "tsv" as kind:
                content = io.StringIO()
                csv.writer(content, delimiter="," if kind == "csv" else "\t").writerows(rows)
                return write(name, content.getvalue())
            case "json":
                return write(name, json.dumps(records))
            case "jsonl":
                return write(name, "\n".join(json.dumps(r, ensure_ascii=False) for r in records))
            case "yml":
                nlu = [{"intent": intent, "examples": [{"text": text}]} for text, intent in pairs]
                return write(name, yaml.safe_dump({"nlu": nlu}))
            case "xlsx":
                return write_workbook(name, {"Sheet1": rows})
            case "parquet":
                from pyarrow import Table, parquet

                parquet.write_table(Table.from_pylist(records), path := write(name, ""))
                return path

    return write_pairs
