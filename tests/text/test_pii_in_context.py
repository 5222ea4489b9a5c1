"""What redaction leaves alone, and what it knows by a label."""

import ast
import io
import json
import sysconfig
import tokenize
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import jsonl

from dataledger.text import pii
from dataledger.text.batch import Texts

AWS = "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY"
TOKEN = "9f8Kq2LxP0" + "vB7nT4sW1zY6cD"
BEGIN, END = (f"-----{word} RSA " + "PRIVATE KEY-----" for word in ("BEGIN", "END"))
LINE = "MIIEow" + "Ab+/" * 14


def redacted(text):
    data = text.encode()
    return pii.redacted(data, pii.find(Texts.of_bytes([data])).get(0, []), Counter()).decode()


@pytest.mark.parametrize(
    "code",
    [
        "@login_required\n@app.route('/')\ndef home():\n    pass\n",
        "y = x@self.weight\n",
        "out = inputs@layer.weight + bias\n",
        "import numpy as np\n\ndef f(a, m):\n    return a@m.wq\n",
        "q@k.transpose(1, 2)",
        "rng = default_rng(4202165767276)\n",
        "seeds = [4111111111111111, 378282246310005]",
        "import os\n\ncard = 4111111111111111\nphone = +821012345678\nprint(card)\n",
        "import os\nprint(f'{a@b.data} {4111111111111111}')\n",
        "import os\ntoken = aB3dE5fG7hJ9kL1mN3pQ5\nDE89370400440532013000 = 1\n",
        "#include <a.h>\n#define CARD 4111111111111111\nlong tel = 4155550123;\n",
        'const re = /"/;\nconst card = 4111111111111111, s = "x";\n',
        f'import a\nif line == "{BEGIN}":\n    start()\nelif line == "{END}":\n    stop()\n',
    ],
)
def test_code_is_left_alone(code):
    assert redacted(code) == code


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import a\nto = u'jo@example.museum'\n", "import a\nto = u'<EMAIL>'\n"),
        ("import a\nb()  # jo@example.de\n", "import a\nb()  # <EMAIL>\n"),
        ('print("to:\\njo@example.org")', 'print("to:\\n<EMAIL>")'),
        ("import a\nb('4111111111111111')\n", "import a\nb('<CARD>')\n"),
        ("int f() {\n  /* card 4111111111111111 */\n}\n", "int f() {\n  /* card <CARD> */\n}\n"),
        (f'import a\napi_key = "{TOKEN}"\n', 'import a\napi_key = "<API_KEY>"\n'),
        (
            f'k = ("{BEGIN}\\n"\n  "{LINE}\\n"\n  "Zm9v\\n"\n  "{END}")',
            f'k = ("{BEGIN}\\n"\n  "<PRIVATE_KEY>\\n"\n  "<PRIVATE_KEY>\\n"\n  "{END}")',
        ),
        (f'{{"k": "{BEGIN}\\n{LINE}\\nZm9v\\n{END}\\n"}}', '{"k": "<PRIVATE_KEY>\\n"}'),
        ("[user]\ncard = 4111111111111111\n", "[user]\ncard = <CARD>\n"),
        ("Jo,4111111111111111,12/25", "Jo,<CARD>,12/25"),
        ("INSERT INTO t VALUES (1, 4111111111111111);", "INSERT INTO t VALUES (1, <CARD>);"),
        (
            "Please write to jo@example.de when this fails for you:\nimport a\n",
            "Please write to <EMAIL> when this fails for you:\nimport a\n",
        ),
        ("pat.o'brien@example.ie", "<EMAIL>"),
    ],
)
def test_strings_comments_and_data_are_redacted(code, expected):
    assert redacted(code) == expected


@pytest.mark.parametrize(
    "text",
    [
        "BTCPay Server 1.0.7.1, Eclair 0.4.2.1, LND 0.14.1.3 and Bitcoin Core 22.1.0.1 are out",
        "openjdk-11.0.20.101, section 43.4.2.2, OID 1.3.101.112, numpy==1.26.40.77",
        "?drc=de89370400440532013000aa77f2b1c09d3e5f61",
        "https://lists.example.org/d/CAO3Pvs_pkYAYsrAEtv3KuJevXQHBLZQ-ihjP4Ur_A1NjJRA+Lw@mail.gmail.com/",
        "https://lists.example.org/d/87ft9xk2ab.fsf@example.com.au/T/",
        "https://lists.example.org/d/20210615123456.GA1234@example.org/",
        "Message-ID: <abc@example.org>\nIn-Reply-To: <def@example.org>",
        "References: <a@example.org>\n <b@example.org>\nid <001c4$e060$5610@example.edu>",
        "Ciphers aes128-gcm@openssh.com,curve25519-sha256@libssh.org,zlib@openssh.com",
        "from -2147483648 to +2147483647; 0101011010",
        "The passport rules of 2019-2020, 계좌에 1000000원, token: next_page_of_the_results",
        "secret = get_secret_from_the_environment",
    ],
)
def test_what_only_looks_personal_is_left_alone(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    ("label", "value", "kind"),
    [
        ("aws_secret_access_key = ", AWS, "API_KEY"),
        ("export AWS_SECRET_ACCESS_KEY=", "x" * 40, "API_KEY"),
        ("AWS Secret Access Key [None]: ", AWS, "API_KEY"),
        ("<SecretAccessKey>", AWS, "API_KEY"),
        ("aws configure set aws_secret_access_key ", AWS, "API_KEY"),
        ("Authorization: Bearer ", TOKEN, "API_KEY"),
        ("client_secret: ", TOKEN, "API_KEY"),
        ("DB_PASSWORD=", TOKEN, "API_KEY"),
        ("계좌번호: ", "110-123-456789", "BANK_ACCOUNT"),
        ("입금 계좌는 국민은행 ", "123456-01-123456", "BANK_ACCOUNT"),
        ("계좌 (KB) ", "1002 123 456789", "BANK_ACCOUNT"),
        ("Bank account no. ", "12345678", "BANK_ACCOUNT"),
        ("Account number: ", "12345678", "BANK_ACCOUNT"),
        ("口座番号：", "1234567", "BANK_ACCOUNT"),
        ("여권번호 ", "M12345678", "PASSPORT"),
        ("여권 번호는 ", "M123A4567", "PASSPORT"),
        ("Reisepass Nr. ", "C01X00T47", "PASSPORT"),
        ("My passport number is ", "533380006", "PASSPORT"),
        ("护照号码：", "E12345678", "PASSPORT"),
        ("운전면허번호: ", "11-12-345678-90", "DRIVING_LICENSE"),
        ("면허번호 서울 ", "12-345678-90", "DRIVING_LICENSE"),
        ("Driving licence: ", "MORGA753116SM9IJ", "DRIVING_LICENSE"),
        ("身份证号", "11010519491231002X", "NATIONAL_ID"),
        ("The server's IP is ", "1.1.1.1", "IP"),
    ],
)
def test_a_label_is_the_cue(label, value, kind):
    assert redacted(f"{label}{value}\n") == f"{label}<{kind}>\n"
    assert redacted(f"see {value}\n") == f"see {value}\n"


def code_tokens(source):
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    literal = ("STRING", "COMMENT", "FSTRING_MIDDLE")
    return [each.string for each in tokens if tokenize.tok_name[each.type] not in literal]


def test_the_code_of_installed_packages_is_unchanged():
    packages = Path(sysconfig.get_path("purelib"))
    files = [*packages.glob("scipy/s*/**/*.py"), *packages.glob("numpy/random/**/*.py")]
    changed = {
        (source, after)
        for source in (file.read_text(encoding="utf-8") for file in files)
        if (after := redacted(source)) != source
    }
    assert len(files) > 200
    assert changed
    for source, after in changed:
        ast.parse(after)
        assert code_tokens(after) == code_tokens(source)


def test_every_field_is_read_after_its_name(ledger, tmp_path):
    table = {
        "ssn": ["078051120"],
        "text": ["hello"],
        "phone": ["4155550123"],
        "email": [b"jo@example.org"],
        "picture": [b"\x89PNG\x00"],
        "aws_secret_access_key": [AWS],
        "여권번호": ["M123A4567"],
        "account_number": [12345678],
    }
    pq.write_table(pa.table(table), tmp_path / "p.parquet")
    ledger.ingest(
        tmp_path / "p.parquet",
        name="p",
        tokenizer="bytes",
        id_field="ssn",
        text_fields=["text", "phone"],
    )
    [row] = ledger.sql("SELECT source_id, text, meta FROM documents")
    assert "078051120" not in str(row)
    assert row["text"] == "hello\n\n<PHONE>"
    assert json.loads(row["meta"]) == {
        "email": "<EMAIL>",
        "picture": "iVBORwA=",
        "aws_secret_access_key": "<API_KEY>",
        "여권번호": "<PASSPORT>",
        "account_number": "<BANK_ACCOUNT>",
    }


def test_a_preview_shows_matches_on_the_terminal_alone(cli, ledger, tmp_path):
    records = [{"text": f"Page {n} of the book."} for n in range(300)]
    records[177] = {"text": "Please write to jo@example.org soon.", "tel": "4155550123"}
    path = jsonl(tmp_path / "a.jsonl", records)
    arguments = ("ingest", path, "--tokenizer", "bytes", "--preview", "5")
    shown = cli(*arguments)
    assert "Please write to [-jo@example.org-] soon." in shown
    assert "phone: [-4155550123-]" in shown
    as_json = cli(*arguments, "--json")
    assert as_json["personal_data"] == {"email": 1, "phone": 1}
    preview = ledger.preview(path, 5, tokenizer="bytes")
    assert "jo@" not in str(as_json) + repr(preview) + preview._repr_html_()
    assert not any(b"jo@" in f.read_bytes() for f in ledger.path.rglob("*") if f.is_file())
