"""A file as editors, Windows and spreadsheets save it again. Each way should read as the original does."""

import csv
import gzip
import io
import json
import re


def text_variants(text):
    """{way: bytes}, for any text."""
    lines = text.splitlines()
    crlf = text.replace("\n", "\r\n")
    ways = {
        "CRLF": crlf,
        "CR": text.replace("\n", "\r"),
        "mixed line ends": text.replace("\n", "\r\n", 1),
        "no last line end": text[:-1],
        "blank lines at the end": text + "\n\n",
        "spaces at line ends": "".join(line + " \n" for line in lines),
    }
    return {way: changed.encode() for way, changed in ways.items()} | {
        "BOM": text.encode("utf-8-sig"),
        "UTF-16": crlf.encode("utf-16"),
        "UTF-16 big-endian": ("\ufeff" + text).encode("utf-16-be"),
        "gzip": gzip.compress(text.encode()),
    }


def decimal_commas(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text)


def table_variants(text, keywords=()):
    """The same for CSV with a header, in which the case of `keywords` does not matter."""
    header, *rows = csv.reader(io.StringIO(text))

    def saved(rows, **dialect):
        csv.writer(file := io.StringIO(), **dialect).writerows(rows)
        return file.getvalue()

    def with_cells(change):
        return [header, *([change(cell) for cell in row] for row in rows)]

    table = [header, *rows]
    ways = {
        "semicolons": saved(table, delimiter=";"),
        "semicolons and decimal commas": saved(with_cells(decimal_commas), delimiter=";"),
        "quoted decimal commas": saved(with_cells(decimal_commas)),
        "tabs": saved(table, delimiter="\t"),
        "sep line": "sep=;\n" + saved(table, delimiter=";"),
        "all quoted": saved(table, quoting=csv.QUOTE_ALL),
        "spaces around cells": "".join(" , ".join(row) + "\n" for row in table),
        "separators at line ends": saved([[*row, ""] for row in table]),
        "empty rows": saved([header, [], rows[0], [""] * len(header), ["  "], *rows[1:], [""] * len(header)]),
        "title": saved([["Results, March 2026"], [], *table]),
        "details above": saved([["Exported by", "Zoé"], ["Rows", len(rows)], [], *table]),
        "capitals": saved([[key.upper() if key in keywords else key for key in header], *rows]),
        "exponents": saved(with_cells(lambda cell: f"{float(cell):.17E}" if re.fullmatch(r"\d+\.\d+", cell) else cell)),
        "other spellings": saved(
            with_cells(lambda cell: {"nan": "NaN", "inf": "Infinity", "-inf": "-INF"}.get(cell, cell))
        ),
    }
    encoded = {way: changed.encode() for way, changed in ways.items()}
    return text_variants(text) | encoded


def json_variants(documents):
    """The same for JSON, or with several documents for JSON Lines."""

    def saved(change=lambda value: value, **options):
        def walk(value):
            if isinstance(value, list):
                return [walk(item) for item in value]
            return change({key: walk(item) for key, item in value.items()} if isinstance(value, dict) else value)

        return "".join(json.dumps(walk(document), **options) + "\n" for document in documents)

    text = saved(ensure_ascii=False)
    ways = {
        "escaped": saved(),
        "indented": saved(indent=2),
        "compact": saved(separators=(",", ":")),
        "keys reversed": saved(lambda value: dict(reversed(value.items())) if isinstance(value, dict) else value),
        "numbers as text": saved(lambda value: str(value) if type(value) in (int, float) else value),
        "whole numbers with a point": saved(lambda value: float(value) if type(value) is int else value),
        "comment": "// Saved by hand.\n" + text,
        "comma at the end": re.sub(r"([]}])\n", r",\1\n", text),
    }
    return text_variants(text) | {way: changed.encode() for way, changed in ways.items()}
