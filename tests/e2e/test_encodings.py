"""Text that is not UTF-8 is refused by name, and `--encoding` reads it as Python's codecs do."""

import json

import pytest

import outfeed
from tests.support.harness import Server, cli
from tests.support.importing import imported

NAMES = {
    "cp1252": "dépôt €œ",
    "latin-1": "Größe",
    "shift_jis": "損失\\表ソ~",
    "euc_kr": "손실",
    "gbk": "损失",
    "utf-16-le": "损失😀",
    "utf-16-be": "é😀",
}


@pytest.mark.parametrize("encoding", NAMES)
def test_a_log_is_refused_until_its_encoding_is_named(server, run_name, tmp_path, encoding):
    name = NAMES[encoding]
    rows = [{"step": 1, "a": 1}, {"step": 2, name: 0.5}]
    log = tmp_path / "log"
    log.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding=encoding)

    error = cli(server, "import", "log", "--run", run_name, "--skip-damaged", status=1, cwd=tmp_path).stderr
    assert f"log:{1 if '16' in encoding else 2}: " in error
    assert "--encoding" in error and "Nothing was imported" in error
    with outfeed.Client(server.address) as client:
        assert run_name not in [run.name for run in client.runs()]
    assert imported(server, log, "--encoding", encoding) == {"a": [(1, 1)], name: [(2, 0.5)]}


def test_every_file_for_decoding_is_read_in_the_encoding(tmp_path):
    files = {
        "probs.csv": "é,€,blank\n0.8,0.1,0.1\n0.1,0.8,0.1\n",
        "tokens.txt": "é\n€\n",
        "lexicon.txt": "é€\n",
        "model.arpa": "\\data\\\nngram 1=3\n\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 é€\n\n\\end\\\n",
        "text.txt": "é€\n",
    }
    common = ["probs.csv", "--local", "--json", "--kind", "probs", "--blank", -1, "--vocabulary", "tokens.txt"]
    commands = [
        ["decode", *common, "--lexicon", "lexicon.txt", "--language-model", "model.arpa"],
        ["align", *common, "--text-file", "text.txt"],
        ["score", *common, "--text-file", "text.txt"],
    ]

    def results(encoding, *options):
        for name, text in files.items():
            (tmp_path / name).write_text(text, encoding=encoding)
        return [json.loads(cli(None, *command, *options, cwd=tmp_path).stdout) for command in commands]

    expected = results("utf-8")
    assert expected[0][0]["text"] == "é€"
    assert results("cp1252", "--encoding", "cp1252") == expected
    error = cli(None, *commands[0], status=1, cwd=tmp_path).stderr
    assert "tokens.txt:1: the line is not UTF-8" in error and "--encoding" in error


def test_an_unknown_encoding_is_wrong_usage():
    error = cli(None, "import", "log", "--run", "a/b", "--encoding", "klingon", status=2).stderr
    assert '"klingon" is not an encoding' in error


def test_the_server_which_has_no_such_option_does_not_advise_it(tmp_path):
    (tmp_path / "config.json").write_text('{\n"models": [{"name": "é"}]}', encoding="cp1252")
    with pytest.raises(AssertionError, match=r"config\.json:2: the line is not UTF-8 .*; save the file as UTF-8"):
        Server(tmp_path, "--config", tmp_path / "config.json").start()
